//! Arithmetic. consul-template's takes its left side last, and Sprig's converts what it is given.

use crate::call::{ANY, Call, Function, function};
use crate::error::Fallible;
use crate::syntax::integer;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("add", 2..=2, |call| apply(call, ADD)),
    function("subtract", 2..=2, |call| apply(call, SUBTRACT)),
    function("multiply", 2..=2, |call| apply(call, MULTIPLY)),
    function("divide", 2..=2, |call| apply(call, DIVIDE)),
    function("modulo", 2..=2, |call| apply(call, MODULO)),
    function("minimum", 2..=2, |call| apply(call, MINIMUM)),
    function("maximum", 2..=2, |call| apply(call, MAXIMUM)),
    function("sprig_add", 1..=ANY, |call| fold_ints(call, ADD)),
    function("sprig_add1", 1..=1, |call| Ok(to_int(&call.arguments[0]).wrapping_add(1).into())),
    function("sprig_sub", 2..=2, |call| fold_ints(call, SUBTRACT)),
    function("sprig_mul", 1..=ANY, |call| fold_ints(call, MULTIPLY)),
    function("sprig_div", 2..=2, |call| fold_ints(call, DIVIDE)),
    function("sprig_mod", 2..=2, |call| fold_ints(call, MODULO)),
    function("sprig_min", 1..=ANY, |call| fold_ints(call, MINIMUM)),
    function("sprig_max", 1..=ANY, |call| fold_ints(call, MAXIMUM)),
    function("sprig_addf", 1..=ANY, |call| fold_floats(call, ADD)),
    function("sprig_subf", 1..=ANY, |call| fold_floats(call, SUBTRACT)),
    function("sprig_mulf", 1..=ANY, |call| fold_floats(call, MULTIPLY)),
    function("sprig_divf", 1..=ANY, |call| fold_floats(call, DIVIDE)),
    function("sprig_floor", 1..=1, |call| Ok(to_float(&call.arguments[0]).floor().into())),
    function("sprig_ceil", 1..=1, |call| Ok(to_float(&call.arguments[0]).ceil().into())),
    function("sprig_round", 2..=2, |call| {
        let scale = 10_f64.powf(call.float(1)?);
        Ok(((to_float(&call.arguments[0]) * scale).round() / scale).into())
    }),
    function("sprig_int", 1..=1, |call| Ok(to_int(&call.arguments[0]).into())),
    function("sprig_int64", 1..=1, |call| Ok(to_int(&call.arguments[0]).into())),
    function("sprig_atoi", 1..=1, |call| Ok(call.text(0)?.parse::<i64>().unwrap_or(0).into())),
    function("sprig_float64", 1..=1, |call| Ok(to_float(&call.arguments[0]).into())),
];

/// On integers, which wrap around as Go's do, and on floats.
struct Operation(fn(i64, i64) -> Option<i64>, fn(f64, f64) -> f64);

const ADD: Operation = Operation(|a, b| Some(a.wrapping_add(b)), |a, b| a + b);
const SUBTRACT: Operation = Operation(|a, b| Some(a.wrapping_sub(b)), |a, b| a - b);
const MULTIPLY: Operation = Operation(|a, b| Some(a.wrapping_mul(b)), |a, b| a * b);
const DIVIDE: Operation = Operation(|a, b| (b != 0).then(|| a.wrapping_div(b)), |a, b| a / b);
const MODULO: Operation = Operation(|a, b| (b != 0).then(|| a.wrapping_rem(b)), |a, b| a % b);
const MINIMUM: Operation = Operation(|a, b| Some(a.min(b)), f64::min);
const MAXIMUM: Operation = Operation(|a, b| Some(a.max(b)), f64::max);

const BY_ZERO: &str = "division by zero";

fn apply(call: &Call, Operation(on_ints, on_floats): Operation) -> Fallible<Value> {
    Ok(match *call.arguments {
        [Value::Int(right), Value::Int(left)] => on_ints(left, right).ok_or(BY_ZERO)?.into(),
        _ => on_floats(call.float(1)?, call.float(0)?).into(),
    })
}

fn fold_ints(call: &Call, Operation(on_ints, _): Operation) -> Fallible<Value> {
    let mut rest = call.arguments[1..].iter().map(to_int);
    Ok(rest.try_fold(to_int(&call.arguments[0]), on_ints).ok_or(BY_ZERO)?.into())
}

fn fold_floats(call: &Call, Operation(_, on_floats): Operation) -> Fallible<Value> {
    Ok(call.arguments.iter().map(to_float).reduce(on_floats).unwrap_or(0.0).into())
}

fn to_int(value: &Value) -> i64 {
    match (value, value.as_text()) {
        (Value::Int(number), _) => *number,
        (_, Some(text)) => integer(&text).unwrap_or(0),
        _ => to_float(value) as i64,
    }
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Bool(truth) => u8::from(*truth).into(),
        _ => value.as_float().or_else(|| value.as_text()?.parse().ok()).unwrap_or(0.0),
    }
}
