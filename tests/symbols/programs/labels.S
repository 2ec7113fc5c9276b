// Symbols as hand-written assembly has them. The bytes are never run.
.text
.globl without_size, outer, __alias, alias, after_gap
without_size: .skip 16
.type local_function, %function
local_function: .skip 16
.size local_function, 16
.type outer, %function
outer: .skip 8
inner_label: .skip 8
.type nested, %function
nested: .skip 8
.size nested, 8
.skip 8
.size outer, 32
.type __alias, %function
.type alias, %function
__alias: alias: .skip 16
.size __alias, 16
.size alias, 16
.skip 16
after_gap: .skip 16
.section .note.GNU-stack, ""
