(module
  (import "host" "callback" (func $callback))
  (func $leaf (param $x i64) (result i64)
    (i64.add (i64.mul (local.get $x) (local.get $x)) (i64.const 1)))
  (func $middle (param $x i64) (result i64) (local $i i32)
    (loop $again
      (local.set $x (call $leaf (local.get $x)))
      (br_if $again
        (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000000))))
    (local.get $x))
  (func $outer (export "outer") (result i64) (i64.add (call $middle (i64.const 3)) (i64.const 1)))
  (func $calls_host (export "calls_host") (call $callback) (nop)))
