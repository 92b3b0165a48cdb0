//! A device and its queue.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use pollster::block_on;
use wgpu::{Buffer, BufferUsages, CommandEncoder, ComputePipeline, ErrorFilter};

use crate::abi::{Checks, Error, Grid, Object, Range, Result, unwound};

pub struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    completed: Arc<AtomicU64>,
    lost: Arc<OnceLock<String>>,
}

pub struct Launch {
    pipeline: ComputePipeline,
    group: wgpu::BindGroup,
    grid: Grid,
}

pub struct Reading {
    staging: Buffer,
    mapped: Arc<OnceLock<std::result::Result<(), wgpu::BufferAsyncError>>>,
}

impl Device {
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue) -> Self {
        let lost = Arc::new(OnceLock::new());
        let reason = Arc::clone(&lost);
        raw.set_device_lost_callback(move |kind, message| _ = reason.set(format!("{kind:?} {message}")));
        Self { raw, queue, completed: Arc::default(), lost }
    }

    /// Runs `call`, and collects the errors that wgpu raises meanwhile. Scopes belong to a thread,
    /// and Go may change threads between calls, so none outlives this one. On a lost device wgpu
    /// raises nothing and hands out dummies.
    pub fn checked<T>(&self, call: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.raw.push_error_scope(filter));
        let result = unwound(|| call(self));
        let raised = scopes.into_iter().rev().map(|scope| block_on(scope.pop())).fold(None, Option::or);
        match (self.lost.get(), raised, result) {
            (Some(reason), _, _) => Err(Error::Lost(reason.clone())),
            (_, Some(wgpu::Error::OutOfMemory { .. }), _) => Err(Error::OutOfMemory),
            (_, Some(error), Ok(_)) => Err(error.into()),
            (_, _, result) => result,
        }
    }

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> Buffer {
        self.raw.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    /// # Safety
    /// The shader must not need the checks that are left out.
    pub unsafe fn pipeline(
        &self,
        name: &str,
        source: &str,
        writable: &[bool],
        checks: &Checks,
    ) -> Result<ComputePipeline> {
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: Some(name), source: wgpu::ShaderSource::Wgsl(source.into()) };
        let runtime_checks = wgpu::ShaderRuntimeChecks {
            bounds_checks: checks.bounds,
            force_loop_bounding: checks.loops,
            int_div_checks: checks.division,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        let module = unsafe { self.raw.create_shader_module_trusted(descriptor, runtime_checks) };
        let messages = block_on(module.get_compilation_info()).messages;
        if let Some(error) = messages.into_iter().find(|m| m.message_type == wgpu::CompilationMessageType::Error) {
            return Err(Error::Failed(error.message));
        }

        let entries = (0..).zip(writable).map(|(binding, writable)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: !writable },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        });
        let entries = &entries.collect::<Vec<_>>();
        let group = self.raw.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
        let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&group)], ..Default::default() };
        Ok(self.raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(name),
            layout: Some(&self.raw.create_pipeline_layout(&layout)),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: checks.zeroing,
            },
            cache: None,
        }))
    }

    pub fn launch(&self, pipeline: &ComputePipeline, ranges: &[Range], grid: Grid) -> Result<Launch> {
        let entries = (0..).zip(ranges).map(|(binding, range)| {
            let size = Some(NonZero::new(range.size).expect("a binding is empty"));
            let buffer = wgpu::BufferBinding { buffer: range.buffer.get()?, offset: range.offset, size };
            Ok(wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) })
        });
        let (layout, entries) = (&pipeline.get_bind_group_layout(0), &entries.collect::<Result<Vec<_>>>()?);
        let group = self.raw.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        Ok(Launch { pipeline: pipeline.clone(), group, grid })
    }

    /// Queues what `record` encodes, and counts it once it is done. If encoding fails, nothing is
    /// queued or counted.
    fn submit_with(&self, record: impl FnOnce(&mut CommandEncoder) -> Result<()>) -> Result<()> {
        self.checked(|d| {
            let mut encoder = d.raw.create_command_encoder(&Default::default());
            record(&mut encoder)?;
            Ok(d.queue.submit([encoder.finish()]))
        })?;
        let completed = Arc::clone(&self.completed);
        self.queue.on_submitted_work_done(move || _ = completed.fetch_add(1, Ordering::Release));
        Ok(())
    }

    pub fn submit(&self, launches: &[&Object]) -> Result<()> {
        self.submit_with(|encoder| encode(encoder, launches, None))
    }

    pub fn time(&self, launches: &[&Object]) -> Result<Reading> {
        const BYTES: u64 = 2 * wgpu::QUERY_SIZE as u64;
        let stamps = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let query_set = &self.raw.create_query_set(&stamps);
        let resolved = self.buffer(BYTES, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
        self.read_after(&resolved, 0, BYTES, |encoder| {
            let writes = wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(0),
                end_of_pass_write_index: Some(1),
            };
            encode(encoder, launches, Some(writes))?;
            encoder.resolve_query_set(query_set, 0..2, &resolved, 0);
            Ok(())
        })
    }

    /// Submits what `record` encodes, and then a copy of some bytes to the host.
    pub fn read_after(
        &self,
        buffer: &Buffer,
        offset: u64,
        size: u64,
        record: impl FnOnce(&mut CommandEncoder) -> Result<()>,
    ) -> Result<Reading> {
        let staging = self.checked(|d| Ok(d.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)))?;
        self.submit_with(|encoder| {
            record(encoder)?;
            encoder.copy_buffer_to_buffer(buffer, offset, &staging, 0, size);
            Ok(())
        })?;
        let mapped = Arc::new(OnceLock::new());
        let outcome = Arc::clone(&mapped);
        staging.map_async(wgpu::MapMode::Read, .., move |result| _ = outcome.set(result));
        Ok(Reading { staging, mapped })
    }

    pub fn poll(&self) -> Result<u64> {
        self.raw.poll(wgpu::PollType::Poll)?;
        Ok(self.completed.load(Ordering::Acquire))
    }
}

fn encode(
    encoder: &mut CommandEncoder,
    launches: &[&Object],
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
) -> Result<()> {
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
    for launch in launches {
        let Launch { pipeline, group, grid } = launch.get()?;
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, group, &[]);
        pass.dispatch_workgroups(grid.x, grid.y, grid.z);
    }
    Ok(())
}

impl Reading {
    pub fn take(&self, dst: &mut [u8]) -> Result<bool> {
        let Some(mapped) = self.mapped.get() else { return Ok(false) };
        mapped.clone()?;
        dst.copy_from_slice(&self.staging.get_mapped_range(..)?);
        Ok(true)
    }
}
