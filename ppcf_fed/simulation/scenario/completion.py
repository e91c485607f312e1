"""The JSON Schema from which editors complete and check a scenario."""

import json
from typing import Any

from ppcf_fed.simulation.scenario.model import Scenario

_NUMERAL = r"^[-+.\d_eE]+$"  # YAML 1.1 takes 1e-5 for text


def json_schema() -> str:
    """The models' own schema, widened to what the loader takes before the models see it."""
    root = _as_typed(Scenario.model_json_schema())
    data = root["$defs"]["Data"]["properties"]
    data["schema"] = {"anyOf": [data["schema"], {"type": "string"}]}
    attacks = root["$defs"]["Attacks"]["properties"]
    names = [name for name in attacks if name != "over"]
    for name in names:
        attacks[name]["anyOf"].append({"type": "boolean"})
    listed = {"type": "array", "items": {"anyOf": [{"enum": names}, {"$ref": "#/$defs/Attacks"}]}}
    root["properties"]["attacks"] = {"anyOf": [{"$ref": "#/$defs/Attacks"}, listed, {"enum": names}]}
    root["properties"]["sweep"] = {"type": ["object", "null"]}
    return json.dumps({"$schema": "http://json-schema.org/draft-07/schema#"} | root, indent=1) + "\n"


def _as_typed(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_as_typed, node))
    if not isinstance(node, dict):
        return node
    # Docstrings are for programmers, and editors know neither Unicode classes nor `prefixItems`.
    noise = {"title", "description", "pattern", "format"}
    renamed = {"oneOf": "anyOf", "prefixItems": "items"}
    node = {
        renamed.get(key, key): _as_typed(inner)
        for key, inner in node.items()
        if not (key in noise and isinstance(inner, str))
        and not (key == "default" and isinstance(inner, dict))
    }
    if patterns := node.pop("patternProperties", None):
        node["additionalProperties"] = next(iter(patterns.values()))
    node.pop("propertyNames", None)
    if node.get("type") == "string" and not node.keys() & {"enum", "const"}:
        node["type"] = ["string", "number", "boolean"]  # a name may look like either
    elif node.get("type") == "number":
        node |= {"type": ["number", "string"], "pattern": _NUMERAL}
    return node
