"""The stubs say what the extension has, which mypy cannot see."""

import ast
import inspect
from pathlib import Path

import pytest

import weft
from weft._future import Future

STUB = ast.parse(Path(weft.__file__).with_name("_native.pyi").read_text())
CLASSES = {node.name: node.body for node in STUB.body if isinstance(node, ast.ClassDef)}


def public(names):
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("name", ["Domain", "Endpoint", "Region", "Request"])
def test_a_class_has_the_members_of_its_stub(name):
    declared = [member.name for member in CLASSES[name] + CLASSES["_Closable"]]
    assert public(vars(getattr(weft, name))) == public(declared)


@pytest.mark.parametrize("method", [m for m in CLASSES["Endpoint"] if not m.decorator_list],
                         ids=lambda method: method.name)
def test_a_method_takes_the_keywords_of_its_stub(domain, method):
    endpoint = domain.endpoint()
    endpoint.close()
    keywords = {argument.arg: None for argument in method.args.args[1:] + method.args.kwonlyargs}
    with pytest.raises(weft.ClosedError):  # a keyword that it lacks would be a TypeError
        getattr(endpoint, method.name)(**keywords)


@pytest.mark.parametrize("owner, method", [
    pytest.param(name, method, id=method.name) for name in ("Endpoint", "Request")
    for method in CLASSES[name]
    if not (method.decorator_list or method.name.startswith(("_", "add_peer", "remove_peer")))])
def test_a_method_has_the_signature_of_its_stub(owner, method):
    for argument in method.args.posonlyargs + method.args.args + method.args.kwonlyargs:
        argument.annotation = None
    if method.name != "done" and hasattr(Future, method.name):  # a request forwards these
        actual = inspect.signature(getattr(Future, method.name))
        actual = str(inspect.Signature(item.replace(annotation=item.empty) for item in
                                       actual.parameters.values() if item.name != "request"))
    else:
        actual = str(inspect.signature(getattr(getattr(weft, owner), method.name)))
        actual = actual.replace(", /", "")
    assert actual == f"({ast.unparse(method.args)})"
