from truestack.arch import AARCH64, X86_64
from truestack.runtimes.v8.processors import aarch64, x86_64

CONVENTIONS = {X86_64: x86_64.CONVENTIONS, AARCH64: aarch64.CONVENTIONS}
