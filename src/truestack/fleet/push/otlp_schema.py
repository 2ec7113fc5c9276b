"""The messages of OTLP's profiles service, `v1development`, with the fields that we use.

That version may still change. A table of our own stays as it was tested, whichever release of
opentelemetry-proto a program beside us needs.
"""

from truestack.formats.protobuf import message_classes

_CLASSES = message_classes(
    {
        "Request": {
            "resource_profiles": (1, "ResourceProfiles[]"),
            "dictionary": (2, "Dictionary"),
        },
        "Response": {"partial_success": (1, "PartialSuccess")},
        "PartialSuccess": {"rejected_profiles": (1, "int64"), "error_message": (2, "string")},
        "ResourceProfiles": {"resource": (1, "Resource"), "scope_profiles": (2, "ScopeProfiles[]")},
        "Resource": {"attributes": (1, "KeyValue[]")},
        "KeyValue": {"key": (1, "string"), "value": (2, "AnyValue")},
        "AnyValue": {
            "string_value": (1, "string"),
            "int_value": (3, "int64"),
            "array_value": (5, "ArrayValue"),
        },
        "ArrayValue": {"values": (1, "AnyValue[]")},
        "ScopeProfiles": {"scope": (1, "Scope"), "profiles": (2, "Profile[]")},
        "Scope": {"name": (1, "string"), "version": (2, "string")},
        "Profile": {
            "sample_type": (1, "ValueType"),
            "samples": (2, "Sample[]"),
            "time_unix_nano": (3, "fixed64"),
            "duration_nano": (4, "uint64"),
            "period_type": (5, "ValueType"),
            "period": (6, "int64"),
            "profile_id": (7, "bytes"),
            "attribute_indices": (11, "int32[]"),
        },
        "ValueType": {"type_strindex": (1, "int32"), "unit_strindex": (2, "int32")},
        "Sample": {
            "stack_index": (1, "int32"),
            "attribute_indices": (2, "int32[]"),
            "values": (4, "int64[]"),
        },
        "Dictionary": {
            "mapping_table": (1, "Mapping[]"),
            "location_table": (2, "Location[]"),
            "function_table": (3, "Function[]"),
            "link_table": (4, "Link[]"),
            "string_table": (5, "string[]"),
            "attribute_table": (6, "Attribute[]"),
            "stack_table": (7, "Stack[]"),
        },
        "Mapping": {"filename_strindex": (4, "int32")},
        "Location": {"mapping_index": (1, "int32"), "lines": (3, "Line[]")},
        "Line": {"function_index": (1, "int32"), "line": (2, "int64"), "column": (3, "int64")},
        "Function": {
            "name_strindex": (1, "int32"),
            "filename_strindex": (3, "int32"),
            "start_line": (4, "int64"),
        },
        "Link": {},
        "Attribute": {"key_strindex": (1, "int32"), "value": (2, "AnyValue")},
        "Stack": {"location_indices": (1, "int32[]")},
    }
)
Request = _CLASSES["Request"]
Response = _CLASSES["Response"]
