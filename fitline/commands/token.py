"""`fitline token`."""

import json

import click

from fitline.commands.options import json_option, store_option
from fitline_models.core.errors import InputError


@click.command()
@store_option
@json_option
def command(location: str | None, as_json: bool) -> None:
    """Print the admin token: FITLINE_TOKEN, or else the one generated for this store."""
    from fitline_models.registry.store import Store
    from fitline_service.tokens import admin_token

    if not (token := admin_token(Store(location))):
        raise InputError("There is no token, and nowhere private to keep one. Set FITLINE_TOKEN.")
    click.echo(json.dumps({"token": token}) if as_json else token)
