"""Makes the bytes of archives, workbooks and Avro files."""

import datetime
import io
import zipfile

import fastavro


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(replaced=(), **sheets):
    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        if isinstance(value, datetime.timedelta):
            return f'<c s="1"><v>{value / datetime.timedelta(days=1)}</v></c>'
        return f"<c><v>{value}</v></c>"

    members, tabs, links = {}, "", ""
    for n, (name, rows) in enumerate(sheets.items()):
        body = "".join(f'<row r="{at}">{"".join(map(cell, row))}</row>' for at, row in rows.items())
        members[f"xl/{n}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
        tabs += f'<sheet name="{name}" sheetId="{n + 1}" r:id="r{n}"/>'
        links += f'<Relationship Id="r{n}" Type="x/worksheet" Target="{n}.xml"/>'
    members["xl/workbook.xml"] = f'<workbook xmlns:r="r"><sheets>{tabs}</sheets></workbook>'
    members["xl/_rels/workbook.xml.rels"] = f"<Relationships>{links}</Relationships>"
    members["_rels/.rels"] = (
        '<Relationships><Relationship Id="r" Target="xl/workbook.xml" Type="http://schemas.'
        'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>'
    )
    return zipped(members | dict(replaced))


def avro(fields, records, codec="null", **more):
    fields = [{"name": name, "type": kind} for name, kind in fields.items()]
    schema, buffer = {"type": "record", "name": "R", "fields": fields}, io.BytesIO()
    fastavro.writer(buffer, schema, records, codec, **more)
    return buffer.getvalue()
