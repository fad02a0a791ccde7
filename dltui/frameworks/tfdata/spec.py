"""How tf.data is recognised."""

from dltui.frameworks.contract import Framework


class TfData(Framework):
    name = "tfdata"
    loader = "tf.data loader"
    modules = ()
    hooks = "dltui.frameworks.tfdata.hooks:TfDataHooks"
