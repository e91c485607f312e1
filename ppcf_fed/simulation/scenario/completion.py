"""The JSON Schema from which editors complete and check a scenario."""

import ast
import inspect
import json
from itertools import pairwise
from typing import Any, cast

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from ppcf_fed.plugins import registry
from ppcf_fed.simulation.scenario.attacks import Attacks
from ppcf_fed.simulation.scenario.model import Scenario

ATTACKS = registry.BUILT_IN["attacks"]
_NUMERAL = r"^[-+.\d_eE]+$"  # YAML 1.1 takes 1e-5 for text


def json_schema() -> str:
    """The models' own schema, widened to what the loader takes before the models see it."""
    built_in: Any = {name: (registry.find("attacks", name) | bool | None, None) for name in ATTACKS}
    attacks = create_model("Attacks", __base__=Attacks, __doc__=Attacks.__doc__, **built_in)
    scenario = create_model("Scenario", __base__=Scenario, attacks=(attacks, None))
    root = _as_typed(scenario.model_json_schema(schema_generator=_Described))
    for section, key in ("Data", "schema"), ("ByColumn", "names"):  # which may be a file
        keys = root["$defs"][section]["properties"]
        keys[key] = {"anyOf": [keys[key], {"type": "string"}]} | _description(keys[key])
    for name in ATTACKS:
        root["$defs"]["Attacks"]["properties"][name] |= _description(root["$defs"][name.capitalize()])
    # A plug-in may have any name, and the built-in ones are offered.
    one = [{"$ref": "#/$defs/Attacks"}, {"enum": list(ATTACKS)}, {"type": "string"}]
    forms = [*one, {"type": "array", "items": {"anyOf": one}}]
    root["properties"]["attacks"] = {"anyOf": forms, "description": Attacks.__doc__}
    root["properties"]["sweep"] = {"type": ["object", "null"]} | _description(root["properties"]["sweep"])
    return json.dumps({"$schema": "http://json-schema.org/draft-07/schema#"} | root, indent=1) + "\n"


class _Described(GenerateJsonSchema):
    """Each key's description is the docstring under it. Pydantic would read those at every start."""

    def model_schema(self, schema: ModelSchema) -> dict[str, Any]:
        described = super().model_schema(schema)
        model = schema["cls"]
        texts = {name: text for part in model.__mro__[::-1] for name, text in _docstrings(part).items()}
        for name, field in model.model_fields.items():
            if name in texts:
                described["properties"][field.alias or name]["description"] = texts[name]
        return described


def _docstrings(model: type) -> dict[str, str]:
    if not model.__module__.startswith("ppcf_fed.") or model.__module__ == __name__:
        return {}
    (definition,) = cast(list[ast.ClassDef], ast.parse(inspect.getsource(model)).body)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def _description(node: dict[str, Any]) -> dict[str, str]:
    return {key: text for key, text in node.items() if key == "description"}


def _as_typed(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_as_typed, node))
    if not isinstance(node, dict):
        return node
    # Editors know neither Unicode classes nor `prefixItems`.
    noise = {"title", "pattern", "format"}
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
