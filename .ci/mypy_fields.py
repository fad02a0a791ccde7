"""A mypy plug-in. By itself, mypy lets `message.get("misspelt")` pass, and that is how optional fields are read."""

from collections.abc import Callable

from mypy.nodes import StrExpr
from mypy.plugin import MethodSigContext, Plugin
from mypy.plugins.default import DefaultPlugin
from mypy.types import FunctionLike, TypedDictType


class DeclaredFields(Plugin):
    def get_method_signature_hook(self, fullname: str) -> Callable[[MethodSigContext], FunctionLike] | None:
        if not fullname.endswith(".get"):
            return None
        usual = DefaultPlugin(self.options).get_method_signature_hook(fullname)
        if usual is None:
            return None

        def check(context: MethodSigContext) -> FunctionLike:
            if not (isinstance(context.type, TypedDictType) and context.args and context.args[0]):
                return usual(context)
            field = context.args[0][0]
            if isinstance(field, StrExpr) and field.value not in context.type.items:
                context.api.fail(f'No field "{field.value}" is declared', field)
            return usual(context)

        return check


def plugin(version: str) -> type[Plugin]:
    return DeclaredFields
