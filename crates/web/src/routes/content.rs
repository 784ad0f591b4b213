//! What a body or an answer is. A wire type stands for its JSON, and the types here for the rest.

use std::marker::PhantomData;

use api::schema::{Described, Shape};

#[derive(Clone, Copy)]
pub enum Content {
    Json(Shape),
    Page(Shape),
    JsonOrText(Shape),
    Lines(Shape),
    Frames,
    Socket { input: Shape, output: Shape },
    Text,
    Binary,
    Empty,
    Gone,
    Refused,
}

pub trait Carried {
    const CONTENT: Content;
}

impl<T: Described> Carried for T {
    const CONTENT: Content = Content::Json(T::SHAPE);
}

/// A list that takes a filter, and comes in pages.
pub struct Page<T>(PhantomData<T>);

impl<T: Described> Carried for Page<T> {
    const CONTENT: Content = Content::Page(Vec::<T>::SHAPE);
}

/// Whichever a parameter asks for.
pub struct JsonOrText<T>(PhantomData<T>);

impl<T: Described> Carried for JsonOrText<T> {
    const CONTENT: Content = Content::JsonOrText(T::SHAPE);
}

/// A stream with one value to a line.
pub struct Lines<T>(PhantomData<T>);

impl<T: Described> Carried for Lines<T> {
    const CONTENT: Content = Content::Lines(T::SHAPE);
}

/// A websocket, by what its client sends and what it is sent.
pub struct Socket<Input, Output>(PhantomData<(Input, Output)>);

impl<Input: Described, Output: Described> Carried for Socket<Input, Output> {
    const CONTENT: Content = Content::Socket { input: Input::SHAPE, output: Output::SHAPE };
}

pub struct Either<A, B>(PhantomData<(A, B)>);

impl<A: Described, B: Described> Described for Either<A, B> {
    const SHAPE: Shape = Shape::Either(&A::SHAPE, &B::SHAPE);
}

macro_rules! plain {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl Carried for $name {
            const CONTENT: Content = Content::$name;
        }
    )*};
}

plain! {
    /// A file's bytes, bare or in JSON frames.
    Frames,
    Text,
    Binary,
    /// A 200 with no body.
    Empty,
    /// A 204, after a deletion.
    Gone,
    /// A route of Nomad's that is here only to say that Tentpeg lacks its feature.
    Refused,
}
