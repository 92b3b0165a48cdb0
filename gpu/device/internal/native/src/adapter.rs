//! Adapters: listing, describing and opening them.

use pollster::block_on;
use wgpu::{Adapter, CooperativeScalarType, DeviceType, Features};

use crate::abi::{Identity, Limits, MatrixShape, Result, write_text};
use crate::device::Device;

/// The adapters of the backends that `Cargo.toml` compiles in. wgpu's own variables, such as
/// `WGPU_VALIDATION`, apply.
pub fn all() -> Vec<Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    block_on(instance.enumerate_adapters(wgpu::Backends::all()))
}

pub fn identify(adapter: &Adapter, identity: &mut Identity) {
    let info = adapter.get_info();
    write_text(&mut identity.name, &info.name);
    write_text(&mut identity.backend, info.backend.to_str());
    identity.vendor = info.vendor;
    identity.kind = match info.device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
}

pub fn limits(limits: &wgpu::Limits, features: Features, info: &wgpu::AdapterInfo) -> Limits {
    Limits {
        binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
        bindings: limits.max_storage_buffers_per_shader_stage,
        workgroup_bytes: limits.max_compute_workgroup_storage_size,
        invocations: limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x),
        min_subgroup: info.subgroup_min_size,
        max_subgroup: info.subgroup_max_size,
        f16: features.contains(Features::SHADER_F16),
        subgroups: features.contains(Features::SUBGROUP),
        timestamps: features.contains(Features::TIMESTAMP_QUERY),
        matrices: features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX),
    }
}

pub fn matrix_shapes(adapter: &Adapter) -> impl Iterator<Item = MatrixShape> {
    let shapes = adapter.cooperative_matrix_properties().into_iter();
    shapes
        .filter(|p| p.ab_type == CooperativeScalarType::F16 && p.cr_type == CooperativeScalarType::F32)
        .map(|p| MatrixShape { m: p.m_size, n: p.n_size, k: p.k_size })
}

pub fn open(adapter: &Adapter, wanted: &Limits) -> Result<Device> {
    let mut required_features = Features::empty();
    required_features.set(Features::SHADER_F16, wanted.f16);
    required_features.set(Features::SUBGROUP, wanted.subgroups);
    required_features.set(Features::TIMESTAMP_QUERY, wanted.timestamps);
    required_features.set(Features::EXPERIMENTAL_COOPERATIVE_MATRIX, wanted.matrices);
    let (raw, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features,
        required_limits: wgpu::Limits {
            max_storage_buffer_binding_size: wanted.binding_bytes,
            max_buffer_size: wanted.binding_bytes,
            max_storage_buffers_per_shader_stage: wanted.bindings,
            max_compute_workgroup_storage_size: wanted.workgroup_bytes,
            max_compute_invocations_per_workgroup: wanted.invocations,
            max_compute_workgroup_size_x: wanted.invocations,
            ..wgpu::Limits::default().or_worse_values_from(&adapter.limits())
        },
        // SAFETY: this only acknowledges that cooperative matrices may have bugs.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        // The default's blocks of 256 MiB would each hold one large activation, and waste the rest.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    }))?;
    Ok(Device::new(raw, queue))
}
