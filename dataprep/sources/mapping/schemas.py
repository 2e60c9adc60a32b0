"""Gemini's schema of a function's parameters, as the JSON Schema that chat templates expect."""

from typing import Any

from dataprep.core.aliases import Json

_TYPES = ("STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL")
_LIMITS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
# The Python package spells its keys in snake case.
_KEYWORDS = {
    "additional_properties": "additionalProperties",
    "any_of": "anyOf",
    "defs": "$defs",
    "max_items": "maxItems",
    "max_length": "maxLength",
    "max_properties": "maxProperties",
    "min_items": "minItems",
    "min_length": "minLength",
    "min_properties": "minProperties",
    "property_ordering": "propertyOrdering",
    "ref": "$ref",
}


def is_geminis(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") in _TYPES


def json_schema(schema: Any) -> Any:
    """Only keywords change: a property called "type", or "STRING" in an enum, stays as it is."""
    if not isinstance(schema, dict):
        return schema
    converted: Json = {}
    for key, value in schema.items():
        if value is not None and (key, value) != ("type", "TYPE_UNSPECIFIED"):
            keyword = str(_KEYWORDS.get(key, key))
            converted[keyword] = _converted(keyword, value)
    return converted


def _converted(keyword: str, value: Any) -> Any:
    if keyword == "type" and value in _TYPES:
        return value.lower()
    if keyword in ("items", "additionalProperties"):
        return json_schema(value)
    if keyword == "anyOf" and isinstance(value, list):
        return [json_schema(choice) for choice in value]
    if keyword in ("properties", "$defs") and isinstance(value, dict):
        return {name: json_schema(inner) for name, inner in value.items()}
    if keyword == "$ref" and isinstance(value, str):
        return value.replace("#/defs/", "#/$defs/")
    # The REST API writes 64-bit integers as strings.
    if keyword in _LIMITS and isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return value
