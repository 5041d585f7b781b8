"""Config for live traffic: upstreams, routes, clients and limits."""

from typing import Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from policies.config.section import Name, Section, VariableName


class Upstream(Section):
    base_url: str | None = None
    """Where the API lives, such as `https://api.openai.com/v1`."""
    local_model: Name | None = None
    """A hub name or a folder, served from a process of its own."""
    api_key_env: VariableName | None = None
    """The variable with the key to send. Without it, the caller's own key passes through."""
    audit_key_env: VariableName | None = None
    """The variable with the key for shadow calls, if not `api_key_env`."""
    timeout_seconds: PositiveFloat = 600

    @model_validator(mode="after")
    def has_one_target(self) -> Self:
        if (self.base_url is None) == (self.local_model is None):
            raise ValueError("set exactly one of base_url and local_model")
        return self


class Route(Section):
    model: Name
    """A model's name, or a pattern with `*`."""
    upstream: Name
    retries: NonNegativeInt = 0
    fallbacks: tuple[Name, ...] = ()


class Client(Section):
    name: Name
    key_env: VariableName


class Limits(Section):
    body_megabytes: PositiveFloat = 64
    open_requests: PositiveInt = 2000
