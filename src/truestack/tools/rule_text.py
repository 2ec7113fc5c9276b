"""Unwinding rules in the notation of `readelf --debug-dump=frames-interp`, nearly."""

from truestack.arch import Architecture
from truestack.model.rules import Rule, Saved, Where


def register_name(arch: Architecture, register: int) -> str:
    names = arch.register_names
    return names[register] if 0 <= register < len(names) else f"register{register}"


def cfa_text(arch: Architecture, rule: Rule) -> str:
    if rule.cfa_expression:
        return f"expression({rule.cfa_expression.hex()})"
    return f"{register_name(arch, rule.cfa_register)}{rule.cfa_offset:+}"


def place_text(arch: Architecture, saved: Saved) -> str:
    operand = saved.operand
    if isinstance(operand, bytes):
        text = f"expression({operand.hex()})"
    elif saved.where is Where.IN_REGISTER:
        text = register_name(arch, operand)
    else:
        text = "undefined" if saved.where is Where.UNDEFINED else f"cfa{operand:+}"
    return f"[{text}]" if saved.where in (Where.AT_CFA_OFFSET, Where.AT_EXPRESSION) else text


def rule_text(arch: Architecture, rule: Rule) -> str:
    parts = [f"cfa={cfa_text(arch, rule)}"]
    for saved in rule.saved:
        is_return = saved.register == arch.return_column
        name = "ra" if is_return else register_name(arch, saved.register)
        parts.append(f"{name}={place_text(arch, saved)}")
    return " ".join(parts)
