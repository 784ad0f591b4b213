//! Numbers: exact while they are whole and fit 128 bits, and otherwise 64-bit floats.

use std::cmp::Ordering;
use std::fmt;

use super::Outcome;

/// A float is always finite, and is whole only where an integer cannot hold it.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().map(Self::Integer).ok().or_else(|| Self::from_float(text.parse().ok()?).ok())
    }

    pub fn from_float(float: f64) -> Outcome<Self> {
        if !float.is_finite() {
            return Err("the result is not a finite number".into());
        }
        let whole = float.fract() == 0.0 && float.abs() < i128::MAX as f64;
        if whole && float.abs() > i64::MAX as f64 {
            // Through its shortest digits, so that 1e30 gains no binary noise.
            return Ok(float.to_string().parse().map_or(Self::Float(float), Self::Integer));
        }
        Ok(if whole { Self::Integer(float as i128) } else { Self::Float(float) })
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    pub fn add(self, other: Self) -> Outcome<Self> {
        self.combine(other, i128::checked_add, |left, right| left + right)
    }

    pub fn subtract(self, other: Self) -> Outcome<Self> {
        self.combine(other, i128::checked_sub, |left, right| left - right)
    }

    pub fn multiply(self, other: Self) -> Outcome<Self> {
        self.combine(other, i128::checked_mul, |left, right| left * right)
    }

    pub fn divide(self, other: Self) -> Outcome<Self> {
        if other == Self::Integer(0) {
            return Err("cannot divide by zero".into());
        }
        let exact = |left: i128, right| (left.checked_rem(right)? == 0).then(|| left / right);
        self.combine(other, exact, |left, right| left / right)
    }

    /// As in Nomad, the remainder by zero is the number itself.
    pub fn remainder(self, other: Self) -> Outcome<Self> {
        if other == Self::Integer(0) {
            return Ok(self);
        }
        self.combine(other, i128::checked_rem, |left, right| left % right)
    }

    pub fn negate(self) -> Outcome<Self> {
        Self::Integer(0).subtract(self)
    }

    fn combine(
        self,
        other: Self,
        exact: fn(i128, i128) -> Option<i128>,
        inexact: fn(f64, f64) -> f64,
    ) -> Outcome<Self> {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other)
            && let Some(result) = exact(left, right)
        {
            return Ok(Self::Integer(result));
        }
        Self::from_float(without_noise(inexact(self.float(), other.float())))
    }
}

/// The short decimal within rounding error of `float`, if there is one. Nomad computes with 512
/// bits, so people count on `1000 * 1.1` being a whole number.
fn without_noise(float: f64) -> f64 {
    let short: f64 = format!("{float:.11e}").parse().unwrap_or(float);
    if (short - float).abs() <= float.abs() * 16.0 * f64::EPSILON { short } else { float }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => left.total_cmp(right),
            // They tie only at the ends of the integers' range, where the float lies outside it.
            (Self::Float(left), _) => left.total_cmp(&other.float()).then(left.total_cmp(&0.0)),
            (_, Self::Float(_)) => other.cmp(self).reverse(),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(formatter),
            Self::Float(float) => float.fmt(formatter),
        }
    }
}
