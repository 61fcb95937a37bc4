"""Print `released-api.json`, the public calls of a release and their arguments. Run it with that release."""

import inspect
import json

import tasep_torch as tt


def arguments_of(call):
    """Their names. Those after a "*" can be given only by name, and those that end in "=" may be left out."""
    names = []
    for parameter in inspect.signature(call).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in names:
            names.append("*")
        is_optional = parameter.default is not parameter.empty
        names.append(f"{parameter.name}=" if is_optional else parameter.name)
    return names


def public_calls():
    for name in tt.__all__:
        value = getattr(tt, name)
        is_made_by_users = inspect.isclass(value) and not hasattr(value, "save") and not issubclass(value, Exception)
        if inspect.isfunction(value) or is_made_by_users:
            yield name, value
        if hasattr(value, "save"):
            for method_name, method in inspect.getmembers(value, inspect.isfunction):
                if not method_name.startswith("_"):
                    yield f"{name}.{method_name}", method
    for name, function in inspect.getmembers(tt.exact, inspect.isfunction):
        if function.__module__ == tt.exact.__name__ and not name.startswith("_"):
            yield f"exact.{name}", function


if __name__ == "__main__":
    calls = {name: " ".join(arguments_of(call)) for name, call in public_calls()}
    print(json.dumps({"names": " ".join(tt.__all__), "calls": calls}, indent=1))
