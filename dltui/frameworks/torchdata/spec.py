"""How torchdata.nodes is recognised."""

from dltui.frameworks.contract import Framework


class Nodes(Framework):
    name = "torchdata"
    loader = "torchdata.nodes loader"
    modules = ()
    hooks = "dltui.frameworks.torchdata.hooks:NodesHooks"
