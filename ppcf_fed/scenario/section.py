"""What every section of a scenario has in common."""

from typing import Any

from pydantic import model_validator

from ppcf_fed.frozen import Frozen


class Section(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _empty_sections_are_default(cls, keys: Any) -> Any:
        """A section whose lines are all commented out. An empty value such as `epsilon:` stays a fault."""
        if not isinstance(keys, dict):
            return keys
        sections = {name for name, field in cls.model_fields.items() if isinstance(field.default, Section)}
        return {key: value for key, value in keys.items() if value is not None or key not in sections}
