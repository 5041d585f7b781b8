"""The config's JSON Schema. The published copy is policies/config.schema.json."""

import json

from policies.config.root import Config


def schema_text() -> str:
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **Config.model_json_schema(),
        "title": "spreadgate config",
    }
    return json.dumps(schema, indent=2) + "\n"
