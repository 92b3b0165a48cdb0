//! The types of `native.h`, and the guard that every call runs in.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

pub enum Error {
    Failed(String),
    OutOfMemory,
    Lost(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Runs `call`, and turns its panic into an error. wgpu panics on some faults of a driver.
pub fn unwound<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| std::panic::set_hook(Box::new(|_| {})));
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Failed(format!("wgpu panicked: {}", text.unwrap_or_default())))
    })
}

#[repr(C)]
pub struct Outcome {
    status: u32,
    message: [u8; 2048],
}

impl Outcome {
    /// Runs `call`, and records how it ended.
    pub fn of<T: Default>(&mut self, call: impl FnOnce() -> Result<T>) -> T {
        let (status, message, value) = match unwound(call) {
            Ok(value) => (0, String::new(), value),
            Err(Error::Failed(message)) => (1, message, T::default()),
            Err(Error::OutOfMemory) => (2, String::new(), T::default()),
            Err(Error::Lost(message)) => (3, message, T::default()),
        };
        self.status = status;
        write_text(&mut self.message, &message);
        value
    }
}

/// Writes as much of `text` as fits, as a C string.
pub fn write_text(dst: &mut [u8], text: &str) {
    let size = text.floor_char_boundary(dst.len() - 1);
    dst[..size].copy_from_slice(&text.as_bytes()[..size]);
    dst[size] = 0;
}

/// What a handle points to. It knows its type, so a handle of the wrong kind is an error.
pub struct Object(Box<dyn Any + Send + Sync>);

pub type Handle = Option<Box<Object>>;

impl Object {
    pub fn handle(value: impl Any + Send + Sync) -> Handle {
        Some(Box::new(Self(Box::new(value))))
    }

    pub fn get<T: Any>(&self) -> Result<&T> {
        self.0.downcast_ref().ok_or_else(|| Error::Failed(format!("not a {}", std::any::type_name::<T>())))
    }
}

/// A C array, whose pointer may be null if it is empty.
///
/// # Safety
/// `data` must point to `count` values that outlive the result.
pub unsafe fn array<'a, T>(data: *const T, count: usize) -> &'a [T] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, count) } }
}

#[repr(C)]
pub struct Bytes {
    pub data: *const u8,
    pub size: usize,
}

#[repr(C)]
pub struct Identity {
    pub name: [u8; 256],
    pub backend: [u8; 16],
    pub kind: u32,
    pub vendor: u32,
}

#[repr(C)]
pub struct Limits {
    pub binding_bytes: u64,
    pub bindings: u32,
    pub workgroup_bytes: u32,
    pub invocations: u32,
    pub min_subgroup: u32,
    pub max_subgroup: u32,
    pub f16: bool,
    pub subgroups: bool,
    pub timestamps: bool,
    pub matrices: bool,
}

#[repr(C)]
pub struct MatrixShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

#[repr(C)]
pub struct Checks {
    pub bounds: bool,
    pub loops: bool,
    pub division: bool,
    pub zeroing: bool,
}

#[repr(C)]
pub struct Range<'a> {
    pub buffer: &'a Object,
    pub offset: u64,
    pub size: u64,
}

#[repr(C)]
pub struct Grid {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}
