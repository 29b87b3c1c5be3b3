//! One Python class for a type that is generic over the working precision.

/// Something in float32, which bounded kernel values allow, or in float64.
pub enum Precision<Single, Double> {
    Single(Single),
    Double(Double),
}

/// Evaluates `$body` with `$inner` bound to whichever precision `$value` holds.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            Precision::Single($inner) => $body,
            Precision::Double($inner) => $body,
        }
    };
}
pub(super) use either;
