//! A C interface to wgpu, declared and described in `native.h`. It only binds: what to ask for,
//! when to submit and how to wait are all decided in Go.
//!
//! Every pointer must be valid for the length of the call, with as many values as its count says.
//! No panic leaves a function: [`Outcome::of`] reports it.

#![expect(clippy::missing_safety_doc, reason = "the one rule is stated above")]

mod abi;
mod adapter;
mod device;

use std::mem::MaybeUninit;
use std::slice::from_raw_parts_mut;

use wgpu::{Adapter, BufferUsages};

use abi::{Bytes, Checks, Grid, Handle, Identity, Limits, MatrixShape, Object, Outcome, Range, Result, array};
use device::{Device, Reading};

/// Runs a call on a device, with wgpu's errors as its own.
fn on<T: Default>(device: &Object, outcome: &mut Outcome, call: impl FnOnce(&Device) -> Result<T>) -> T {
    outcome.of(|| device.get::<Device>()?.checked(call))
}

/// Writes as many values as fit, and returns how many.
unsafe fn fill<T>(dst: *mut MaybeUninit<T>, capacity: usize, values: impl Iterator<Item = T>) -> usize {
    let places = unsafe { from_raw_parts_mut(dst, capacity) };
    places.iter_mut().zip(values).map(|(place, value)| place.write(value)).fold(0, |count, _| count + 1)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_adapters(dst: *mut MaybeUninit<Handle>, capacity: usize, outcome: &mut Outcome) -> usize {
    outcome.of(|| Ok(unsafe { fill(dst, capacity, adapter::all().into_iter().map(Object::handle)) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_matrix_shapes(
    adapter: &Object,
    dst: *mut MaybeUninit<MatrixShape>,
    capacity: usize,
    outcome: &mut Outcome,
) -> usize {
    outcome.of(|| Ok(unsafe { fill(dst, capacity, adapter::matrix_shapes(adapter.get()?)) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_identify(adapter: &Object, identity: &mut Identity, outcome: &mut Outcome) {
    outcome.of(|| adapter.get().map(|adapter| adapter::identify(adapter, identity)));
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_limits(object: &Object, limits: &mut Limits, outcome: &mut Outcome) {
    outcome.of(|| {
        *limits = if let Ok(Device { raw, .. }) = object.get() {
            adapter::limits(&raw.limits(), raw.features(), &raw.adapter_info())
        } else {
            let adapter: &Adapter = object.get()?;
            adapter::limits(&adapter.limits(), adapter.features(), &adapter.get_info())
        };
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_open(adapter: &Object, limits: &Limits, outcome: &mut Outcome) -> Handle {
    outcome.of(|| adapter::open(adapter.get()?, limits).map(Object::handle))
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_buffer(device: &Object, size: u64, outcome: &mut Outcome) -> Handle {
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    on(device, outcome, |d| Ok(Object::handle(d.buffer(size, usage))))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_write(device: &Object, buffer: &Object, offset: u64, data: Bytes, outcome: &mut Outcome) {
    let data = unsafe { array(data.data, data.size) };
    on(device, outcome, |d| buffer.get().map(|buffer| d.queue.write_buffer(buffer, offset, data)));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_pipeline(
    device: &Object,
    name: Bytes,
    source: Bytes,
    writable: *const bool,
    count: usize,
    checks: Checks,
    outcome: &mut Outcome,
) -> Handle {
    on(device, outcome, |d| unsafe {
        let text = |bytes: Bytes| str::from_utf8(array(bytes.data, bytes.size));
        d.pipeline(text(name)?, text(source)?, array(writable, count), &checks).map(Object::handle)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_launch(
    device: &Object,
    pipeline: &Object,
    ranges: *const Range,
    count: usize,
    grid: Grid,
    outcome: &mut Outcome,
) -> Handle {
    on(device, outcome, |d| d.launch(pipeline.get()?, unsafe { array(ranges, count) }, grid).map(Object::handle))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_submit(device: &Object, launches: *const &Object, count: usize, outcome: &mut Outcome) {
    on(device, outcome, |d| d.submit(unsafe { array(launches, count) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_time(
    device: &Object,
    launches: *const &Object,
    count: usize,
    tick: &mut f32,
    outcome: &mut Outcome,
) -> Handle {
    on(device, outcome, |d| {
        *tick = d.queue.get_timestamp_period();
        d.time(unsafe { array(launches, count) }).map(Object::handle)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_read(device: &Object, range: Range, outcome: &mut Outcome) -> Handle {
    on(device, outcome, |d| d.read_after(range.buffer.get()?, range.offset, range.size, |_| Ok(())).map(Object::handle))
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_poll(device: &Object, outcome: &mut Outcome) -> u64 {
    on(device, outcome, Device::poll)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rmf_take(reading: &Object, dst: *mut u8, size: usize, outcome: &mut Outcome) -> bool {
    outcome.of(|| reading.get::<Reading>()?.take(unsafe { from_raw_parts_mut(dst, size) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_destroy(device: &Object, outcome: &mut Outcome) {
    outcome.of(|| device.get::<Device>().map(|d| d.raw.destroy()));
}

#[unsafe(no_mangle)]
pub extern "C" fn rmf_release(handle: Handle, outcome: &mut Outcome) {
    outcome.of(|| {
        drop(handle);
        Ok(())
    });
}
