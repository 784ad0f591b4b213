//! Functions on numbers.

use super::{Arguments, Function, MANY, function};
use crate::hcl2::number::Number;
use crate::hcl2::{Outcome, Value};

pub const FUNCTIONS: &[Function] = &[
    function("abs", 1..=1, |call| {
        Ok(Value::Number(call.number(0)?.max(call.number(0)?.negate()?)))
    }),
    function("ceil", 1..=1, |call| round(call, f64::ceil)),
    function("floor", 1..=1, |call| round(call, f64::floor)),
    function("log", 2..=2, |call| on_floats(call, f64::log)),
    function("max", 1..=MANY, |call| extreme(call, Number::max)),
    function("min", 1..=MANY, |call| extreme(call, Number::min)),
    function("parseint", 2..=2, parse_integer),
    function("pow", 2..=2, |call| on_floats(call, f64::powf)),
    function("signum", 1..=1, signum),
];

fn round(call: &Arguments, round: fn(f64) -> f64) -> Outcome<Value> {
    match call.number(0)? {
        Number::Float(float) => Number::from_float(round(float)).map(Value::Number),
        whole => Ok(Value::Number(whole)),
    }
}

fn on_floats(call: &Arguments, operate: fn(f64, f64) -> f64) -> Outcome<Value> {
    Number::from_float(operate(call.number(0)?.float(), call.number(1)?.float())).map(Value::Number)
}

fn extreme(call: &Arguments, pick: fn(Number, Number) -> Number) -> Outcome<Value> {
    Ok(Value::Number(call.rest(1, Value::to_number)?.into_iter().fold(call.number(0)?, pick)))
}

fn signum(call: &Arguments) -> Outcome<Value> {
    Ok(Value::Number(Number::Integer(call.number(0)?.cmp(&Number::Integer(0)) as i128)))
}

/// Above base 36, capital letters are further digits.
fn parse_integer(call: &Arguments) -> Outcome<Value> {
    let (text, base): (_, u32) = (call.text(0)?, call.integer(1)?);
    if !(2..=62).contains(&base) {
        return Err("the base must be from 2 to 62".into());
    }
    let digits = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let magnitude = digits.chars().try_fold(0_i128, |total, digit| {
        let value = digit.to_digit(36)? + if base > 36 && digit.is_uppercase() { 26 } else { 0 };
        total.checked_mul(base.into())?.checked_add(value.into()).filter(|_| value < base)
    });
    let magnitude = (magnitude.filter(|_| !digits.is_empty()))
        .ok_or_else(|| format!("cannot read {text:?} as a whole number in base {base}"))?;
    Ok(Value::Number(Number::Integer(if text.starts_with('-') { -magnitude } else { magnitude })))
}
