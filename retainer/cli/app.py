"""The Typer application that every command registers on, and the panels of its help."""

import typer

START = "Get started"
FILES = "History and models"
SERVICES = "Services"
OPERATE = "Look and operate"

app = typer.Typer(
    help="Real-time churn and handset replacement alerts for mobile operators.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may be secrets
)


@app.callback()
def _group() -> None:
    """Settings come from ./retainer.toml (or $RETAINER_CONFIG) and RETAINER_... variables."""
