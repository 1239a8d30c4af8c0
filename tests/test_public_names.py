import ast
from pathlib import Path

import pytest

import fastsim


def test_a_type_checker_sees_the_names_that_a_program_gets():
    source = ast.parse(Path(fastsim.__file__).read_text(encoding="utf-8"))
    (checked,) = (node.body for node in source.body if isinstance(node, ast.If))
    seen = {name.asname: line.module for line in checked for name in line.names}
    assert seen == {name: getattr(fastsim, name).__module__ for name in fastsim.__all__}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'swep'"):
        fastsim.swep  # noqa: B018
