"""How Grain is recognised."""

from dltui.frameworks.contract import Framework


class Grain(Framework):
    name = "grain"
    loader = "Grain loader"
    modules = ()
    hooks = "dltui.frameworks.grain.hooks:GrainHooks"
