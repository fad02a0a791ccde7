"""How DALI is recognised."""

from dltui.frameworks.contract import Framework


class Dali(Framework):
    name = "dali"
    loader = "DALI loader"
    modules = ()
    hooks = "dltui.frameworks.dali.hooks:DaliHooks"
