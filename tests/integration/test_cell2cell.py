"""A model trained on a plain table scores `subscribers` events. The data is Cell2Cell's."""

import io
import tomllib
import zipfile

import numpy as np
import polars as pl
import pytest

from retainer.local.processes import LOOPBACK, free_port


@pytest.mark.slow
def test_held_out_subscribers_get_their_offline_probabilities(deployment, real_data):
    with zipfile.ZipFile(real_data / "cell2cell" / "cell2celltrain.csv.zip") as archive:
        table = pl.read_csv(archive.read("cell2celltrain.csv"), infer_schema=False)
    table = table.sample(fraction=1, shuffle=True, seed=0)
    held_out = table[:5000]
    table[5000:].write_csv(deployment.folder / "train.csv")
    held_out.drop("Churn").write_csv(deployment.folder / "subscribers.csv")

    port = free_port()
    deployment.configure(
        serving={"address": f"{LOOPBACK}:{port}", "models": str(deployment.folder / "models")}
    )
    options = ["--label", "Churn", "--id", "CustomerID", "--publish", "Yes", "--max-epochs", 8]
    deployment.run("table", "train", "train.csv", *options)
    server = deployment.start("serve", "--port", port)
    printed = deployment.run("table", "predict", "subscribers.csv").stdout
    offline = pl.read_csv(io.StringIO(printed), schema_overrides={"CustomerID": pl.String})

    [declared] = (deployment.folder / "models").rglob("*.toml")
    deployment.configure(
        **tomllib.loads(declared.read_text()),
        files={"subscribers": {"columns": {"subscriber_id": "CustomerID"}}},
        rules={"retention": {"model": "churn", "top_percent": 5}},
    )
    server.wait_for_line('"event": "serving"')
    deployment.run("send", "subscribers.csv")
    deployment.start_worker()
    deployment.drain()

    scores = deployment.last_scores()
    streamed = [scores[name]["churn"]["probability"] for name in offline["CustomerID"]]
    np.testing.assert_allclose(streamed, offline["p_Yes"], atol=1e-5, rtol=0)
    assert len(streamed) == len(held_out)

    alerted = [alert["subscriber_id"] for alert in deployment.messages("alerts")]
    churned = held_out["Churn"] == "Yes"
    rate = churned.filter(held_out["CustomerID"].is_in(alerted)).mean()
    print(f"{len(alerted)} alerted: {rate:.1%} churned, against {churned.mean():.1%} of all")
    assert len(alerted) > 150
    assert rate > 1.6 * churned.mean()
