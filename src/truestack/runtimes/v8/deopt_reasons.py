"""V8's reasons for a deopt, in plain words and with the usual fix."""

_ONE_TYPE = "Keep one type of value at this place."
_WARM_UP = "Harmless once; if it costs much, move the rare case into a function of its own."
_SAME_SHAPE = (
    "Create these objects in one way, with the same properties in the same order, and neither add "
    "nor delete any later."
)

_ROUTINE = {
    "prepare for on stack replacement (OSR)": "A running loop left this code to enter faster code.",
    "exit from OSR'd inner loop": "A loop that was compiled on its own while it ran has ended.",
}

# What a check wanted, by the reason that is logged when it finds something else.
_EXPECTED = {
    "not a BigInt": "a BigInt",
    "not a JavaScript object": "an object",
    "not a JavaScript object, Null or Undefined": "an object, null or undefined",
    "not a detectable receiver": "an ordinary object",
    "not a Number": "a number",
    "not a Number or Boolean": "a number or a boolean",
    "not a Number or Oddball": "a number, a boolean, null or undefined",
    "not a Number or Undefined": "a number or undefined",
    "not a heap number": "a number",
    "not a heap number/undefined": "a number or undefined",
    "Expected heap number": "a number",
    "not a String": "a string",
    "not a String or oddball": "a string, a boolean, null or undefined",
    "not a String or a string wrapper": "a string or a String object",
    "not a string wrapper": "a String object",
    "not a Symbol": "a symbol",
    "wrong instance type": "one kind of object, such as a string, an array or a function",
}

_NEVER_RAN = "Insufficient type feedback for "
_OPERATIONS = {
    "call": "call",
    "call with arguments": "call",
    "construct": "`new`",
    "for-in": "for-in loop",
    "binary operation": "arithmetic",
    "unary operation": "arithmetic",
    "compare operation": "comparison",
    "generic named access": "property access",
    "generic keyed access": "indexing",
    "generic global access": "use of a global",
    "array literal": "array literal",
    "object literal": "object literal",
    "instanceof": "`instanceof`",
    "typeof": "`typeof`",
}

# Each explanation, then the reasons that it serves. Node 20 and 22 name dependencies by the short
# names with dashes.
_GROUPS = (
    # Shapes and properties.
    (
        'An object had a shape (V8\'s "map") new to this code: other properties, another '
        f"order, or an array with another kind of elements. {_SAME_SHAPE}",
        "wrong map",
        "missing map",
        "wrong handler",
        "IC transitioned to monomorphic",
        "IC transitioned to megamorphic",
    ),
    (
        "An object changed its shape in the middle of this operation. Do not change an array or "
        "object from a callback that is iterating over it.",
        "map changed during operation",
    ),
    (
        "A field that held one kind of value got another, such as a fraction after integers, so V8 "
        "replaced its objects' shape. Give each field its final kind of value from the start.",
        "deprecated map",
        "instance migration failed",
        "dependent field representation changed",
        "field-representation",
    ),
    (
        "A shape that this code relied on was extended or replaced: a property was added to a "
        f"finished object, or a field got a new kind of value. {_SAME_SHAPE}",
        "dependent map was deprecated",
        "transition",
    ),
    (
        "A field that always held objects of one shape got something else. Keep one type in it.",
        "dependent field type changed",
        "field-type",
    ),
    (
        "A field that was compiled as a constant has been assigned again. Harmless once; to avoid "
        "it, finish setting objects up before the hot code runs.",
        "Storing to a constant field",
        "dependent field type constness changed",
        "field-const",
    ),
    (
        "A prototype, or a shape that this code took to be final, was changed. Define methods and "
        "properties before the hot code runs, and avoid Object.setPrototypeOf.",
        "dependent prototype chain changed",
        "prototype-check",
    ),
    (
        "A constructor's prototype, or the layout of the objects that it makes, was changed. Set "
        "`prototype` once, before the first `new`.",
        "dependent initial map changed",
        "initial-map-changed",
    ),
    (
        "A computed key, as in object[key], had always been one name and is now another. Use a Map "
        "for keys that vary.",
        "wrong name",
        "unexpected name in keyed access",
    ),
    (
        "A for-in loop met an object whose keys V8 had not cached, such as one with deleted "
        "properties or numeric keys. Use a Map, or Object.keys.",
        "no cache",
        "wrong enum indices",
    ),
    (
        "A Proxy or the global object arrived where ordinary objects had. Keep it out of hot code.",
        "proxy",
        "receiver was a global object",
        "receiver was not a global proxy",
    ),
    # Variables and calls.
    (
        "A global, or part of a built-in object, that was compiled as a constant has changed. Keep "
        "changing state in locals or fields, and patch built-ins before the hot code runs.",
        "dependent property cell changed",
        "property-cell-changed",
    ),
    (
        "An outer variable that was compiled as a constant, or as one type, got another value. "
        "Harmless once; otherwise keep one type in it, or pass it as an argument.",
        "const tracking let constness invalidated",
        "const-tracking-let-changed",
        "dependent script context slot property changed",
        "dependent context cell state changed",
    ),
    (
        "A direct eval added a variable to an enclosing scope. Use strict mode, or avoid eval.",
        "unexpected context extension",
        "dependent empty context extension changed",
    ),
    (
        "A value that had always been the same was compiled as a constant, and is now another. "
        "Harmless once; if it repeats, create that object or function once and reuse it.",
        "wrong value",
        "value mismatch",
    ),
    (
        "This call had always reached one function, and now reaches another. Create callbacks and "
        "classes once, outside the hot path, or give each target a call of its own.",
        "wrong call target",
        "wrong call target constructor",
        "wrong feedback cell",
    ),
    (
        "A call passed more arguments than optimized code can. Pass an array instead of spreading.",
        "too many arguments",
    ),
    (
        "An exception reached a catch block that had never run, and so had not been compiled. "
        "Harmless once; do not use exceptions for ordinary control flow in hot code.",
        "First use of catch block",
        "exception with omitted catch handler",
    ),
    (
        f"An await or yield that had never been reached has now been. {_WARM_UP}",
        "SuspendGenerator is in a dead branch",
    ),
    # Numbers and strings.
    (
        "Only small integers had been seen here, and a fraction, a large number or another type "
        "arrived. Keep one type here: round with `| 0` or Math.trunc, or use fractions from the "
        "start.",
        "not a Smi",
        "Expected smi",
        "not int32",
        "not unsigned int32",
    ),
    (
        f"Only objects or strings had been seen here, and a small integer arrived. {_ONE_TYPE}",
        "Smi",
    ),
    (
        "Integer arithmetic outgrew 32 bits. If it should wrap, use `| 0` or Math.imul; otherwise "
        "this happens once, and the code goes on with floating point.",
        "overflow",
        "conversion overflow",
    ),
    (
        "A sum that had only seen integers met a fraction, a huge number or another type. "
        f"{_ONE_TYPE}",
        "not AdditiveSafeInteger",
    ),
    (
        "A result that had always been an integer was a fraction, NaN or too large. If you want an "
        "integer, round it with `| 0` or Math.trunc.",
        "lost precision",
        "lost precision or NaN",
    ),
    (
        "Integer arithmetic gave NaN. Look for an undefined or missing value that reaches it.",
        "NaN",
    ),
    (
        "Integer arithmetic gave -0, as 0 * -1 and -4 % 2 do, which no integer can hold. Add `| 0` "
        "if the sign of zero does not matter.",
        "minus zero",
    ),
    (
        "An integer division or remainder had a divisor of zero. Test for zero first.",
        "division by zero",
    ),
    (
        "A BigInt outgrew what this code was compiled for, usually 64 bits. If it should wrap, use "
        "BigInt.asIntN(64, x) or BigInt.asUintN(64, x).",
        "not a BigInt64",
        "BigInt too big",
    ),
    (
        "This processor has no instructions for 16-bit floats. Use a Float32Array in hot code.",
        "float16 is not supported as machine operation",
    ),
    (
        "Only flat Latin-1 strings had been seen here, and a joined, sliced or wider one arrived. "
        "Harmless once: the next code handles them all.",
        "not a sequential one-byte String",
    ),
    (
        "A string grew past the longest that V8 allows. Write it out in pieces.",
        "Result string larger than String::kMaxLength",
    ),
    # Arrays.
    (
        "An index was outside its array or string. Check it against the length, and do not read "
        "past the end to find the end.",
        "out of bounds",
        "Outside of range",
    ),
    (
        "An index was negative, fractional or not a number. Keep indexes whole and in range, and "
        "use a Map for other keys.",
        "not an array index",
        "key is negative",
        "Negative key encountered",
        "negative value",
    ),
    (
        "An array element that had never been set was read. Fill arrays in order, or with fill(), "
        "and do not delete elements.",
        "hole",
        "hole or undefined",
    ),
    (
        "An array became too large or too sparse for fast storage. Fill it in order, or use a "
        "typed array or a Map.",
        "failed to grow elements store",
        "length is greater than the maximum for fast elements array",
    ),
    (
        "An array that still shared its elements with a literal was written to. Harmless once; to "
        "avoid it, build the array with push or Array.from.",
        "copy-on-write array's elements changed",
    ),
    (
        "An array's length changed while a built-in method was going through it. Collect changes "
        "and apply them afterwards.",
        "the array length changed",
    ),
    (
        "reduce or reduceRight got an empty array and no initial value. Pass an initial value.",
        "no initial element",
    ),
    (
        "A typed array's buffer had been transferred or made immutable. Do not use a view after "
        "transferring its buffer, and make new views after WebAssembly memory grows.",
        "array buffer was detached",
        "array buffer was detached or immutable",
        "array buffer was neutered",
    ),
    (
        "Arrays made at one place changed their kind of elements, as from integers to fractions or "
        "objects. Keep one kind of value in each array, or use a typed array.",
        "dependent allocation site transition changed",
        "allocation-site-transition-changed",
        "memento found",
        "Tracing elements transitions",
    ),
    # The collector and the tools.
    (
        "The garbage collector found that objects made here live long, or no longer do, and V8 "
        "recompiles to allocate them accordingly. There is nothing to fix unless it repeats.",
        "dependent allocation site tenuring changed",
        "allocation-site-tenuring-changed",
    ),
    (
        "An object, function or shape that was built into this code has been garbage collected. If "
        "it repeats, create classes and closures once instead of for each request or run.",
        "embedded weak objects cleared",
        "weak objects",
    ),
    (
        "Another frame of this code failed a check, which ended the code for all its frames. Fix "
        "that deopt.",
        "marked due to eager deopt",
    ),
    (
        "Something looked into a running frame, as function.arguments does, and needed a value "
        "that had been optimized away. Use rest parameters instead.",
        "value in stack frame was materialized",
    ),
    (
        "A debugger or code coverage was switched on. Profile without them.",
        "JS debugger attached",
    ),
    (
        "The program asked for this deopt through one of V8's testing functions. Remove the call.",
        "%_DeoptimizeNow",
        "for testing",
        "Forced deopt to runtime",
    ),
)
_EXPLANATIONS = {reason: explanation for explanation, *reasons in _GROUPS for reason in reasons}

_WITHOUT_REASON = {
    "lazy": "This call returned into code that had been thrown away while it ran. The cause is "
    "elsewhere: look for another deopt of this function, or for what the callee changed.",
    "dependency-change": "Something that this code took to be fixed has changed elsewhere: a "
    "prototype, a global, or the type of a field. Finish such set-up before the hot code runs.",
}
_OTHER = f"The optimized code met a case that it was not compiled for. {_ONE_TYPE}"


def explain(kind: str, reason: str) -> str:
    """What happened and what usually mends it. `kind` is as logged, with or without `deopt-`."""
    if reason in _ROUTINE:
        return f"{_ROUTINE[reason]} This is a normal step of tiering up, with nothing to fix."
    if reason in _EXPECTED:
        return f"This code expected {_EXPECTED[reason]}, and got something else. {_ONE_TYPE}"
    if reason.startswith(_NEVER_RAN):
        operation = _OPERATIONS.get(reason.removeprefix(_NEVER_RAN), "operation")
        return f"This {operation} had never run when the function was optimized. {_WARM_UP}"
    return _EXPLANATIONS.get(reason) or _WITHOUT_REASON.get(kind.removeprefix("deopt-"), _OTHER)


def is_routine(kind: str, reason: str) -> bool:
    """Whether this is a step of tiering up, which leaves the code valid, and not a failed check."""
    return kind != "dependency-change" and reason in _ROUTINE
