"""Validates an OpenAPI document, and then bodies and answers against its schemas."""

import json
import sys

from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

given = json.load(sys.stdin)
document = given["document"]
OpenAPIV31SpecValidator(document).validate()

# Clients must put up with new fields, but here one that is not described is a fault.
components = document["components"]
for definition in components["schemas"].values():
    definition["additionalProperties"] = False

for seen in given["seen"]:
    validator = Draft202012Validator(
        {**seen["schema"], "components": components},
        format_checker=Draft202012Validator.FORMAT_CHECKER,
    )
    for error in validator.iter_errors(seen["value"]):
        for cause in error.context or [error]:
            print(f"{seen['request']} {cause.json_path}: {cause.message[:200]}")
