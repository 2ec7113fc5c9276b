"""Engines that come and go, with and without unwinding tables. Usage: plain_llvmlite.py [perf]"""

import ctypes
import sys

import llvmlite.binding as llvm
from pace import repeat

if "perf" in sys.argv:
    from truestack.emit import profile_llvmlite

    profile_llvmlite()

SOURCE = """
define internal double @{name}_loop(i64 %steps) noinline {attributes} {{
entry:
  %slot = alloca double, i32 40
  br label %loop
loop:
  %step = phi i64 [0, %entry], [%next, %loop]
  %x = phi double [1.0, %entry], [%y, %loop]
  %y = fdiv double %x, 1.25
  store volatile double %y, double* %slot
  %next = add i64 %step, 1
  %more = icmp slt i64 %next, %steps
  br i1 %more, label %loop, label %done
done:
  ret double %y
}}
define double @{name}(i64 %steps) {attributes} {{
  %x = call double @{name}_loop(i64 %steps)
  %y = fadd double %x, 1.0
  ret double %y
}}
"""

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
for name, attributes in (("first", ""), ("second", ""), ("bare", "nounwind")):
    machine = llvm.Target.from_default_triple().create_target_machine()
    module = llvm.parse_assembly(SOURCE.format(name=name, attributes=attributes))
    with llvm.create_mcjit_compiler(module, machine) as engine:
        function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_long)(
            engine.get_function_address(name)
        )
        print(repeat(lambda function=function: function(500_000)))
