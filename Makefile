# scripts/with-vulkan provides Mesa's software driver where Linux has no other.
WITH_VULKAN := $(if $(filter Windows_NT,$(OS)),,scripts/with-vulkan)
BINARY := bin/remeanflow$(shell go env GOEXE)
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

# Go 1.27 refuses the portable binding's library for Windows, taking the ".." in Rust's mangled
# names for a path. This admits that one file, which go.sum pins.
ifeq ($(shell go env GOOS),windows)
export CGO_LDFLAGS_ALLOW ?= libwgpu_native\.a
endif

# TAGS=wgpunext selects the fast build, with f16 and tensor cores. It needs the Rust library.
TAGS :=
NATIVE := $(if $(findstring wgpunext,$(TAGS)),native)
# Its tests need cooperative matrices, which scripts/with-mesa's newer driver emulates.
WITH_DRIVER := $(if $(NATIVE),scripts/with-mesa,$(WITH_VULKAN))
CRATE := gpu/device/internal/native
CARGO_FLAGS := --release --locked --manifest-path $(CRATE)/Cargo.toml --target-dir $(CRATE)/target

.PHONY: build native server server-f16 install dist demo test test-slow test-f16 test-server test-export test-full
.PHONY: bench bench-peer compile-check lint

build: $(NATIVE)
	go build -tags "$(TAGS)" -o $(BINARY) ./cmd/remeanflow

native:
	@command -v cargo >/dev/null || { echo "the tag wgpunext needs Rust 1.100, and there is no cargo" >&2; exit 1; }
	@cargo build $(CARGO_FLAGS)

# With Open MPI, to share one job among GPUs: apt-get install libopenmpi-dev openmpi-bin pkg-config
server: $(NATIVE)
	go build -tags "mpi,$(TAGS)" -o $(BINARY) ./cmd/remeanflow

server-f16:
	$(MAKE) server TAGS=wgpunext

install: $(NATIVE)
	go install -tags "$(TAGS)" ./cmd/remeanflow

# For Windows, from Linux with MinGW GCC 14 or later:
# CGO_ENABLED=1 GOOS=windows CC=x86_64-w64-mingw32-gcc make dist
dist: $(NATIVE)
	@scripts/dist -tags "$(TAGS)"

demo: build
	$(WITH_VULKAN) $(BINARY) demo

# Tests often wait on the device, so more packages run at once than there may be cores.
# The second run exposes memory faults in the binding, which the race detector misses.
test: $(NATIVE)
	$(WITH_DRIVER) go test -tags "$(TAGS)" -p 4 -timeout 20m ./...
	GOGC=1 MALLOC_PERTURB_=85 $(WITH_DRIVER) go test -tags "$(TAGS)" -count 1 ./gpu/device

# Each family and each ImageNet recipe through every stage, and FID.
test-slow: $(NATIVE)
	$(WITH_DRIVER) go test -tags "slow,$(TAGS)" -timeout 20m -run Slow ./cmd/remeanflow

# The engine and the models in the fast build: in f32, in f16 and on tensor cores.
test-f16: native
	$(WITH_VULKAN) go test -tags wgpunext -count 1 ./gpu/device/...
	scripts/with-mesa go test -tags wgpunext -timeout 20m ./gpu ./gpu/check ./model/edm2 ./model/sit ./model/vae ./model/inception
	scripts/with-mesa go test -tags wgpunext -timeout 20m -run 'Half|TensorCores|Authors|Format1' ./sample ./train ./cmd/remeanflow

# Several ranks, under mpirun.
test-server: $(NATIVE)
	$(WITH_DRIVER) go test -tags "mpi,$(TAGS)" -run Ranks ./cmd/remeanflow

# Loads exported students in PyTorch.
test-export: $(NATIVE)
	$(WITH_DRIVER) scripts/with-python go test -tags "pytorch,$(TAGS)" -run Exported ./cmd/remeanflow

# The published sizes. It needs 20 GB of memory, so packages run one at a time.
test-full: $(NATIVE)
	$(WITH_DRIVER) go test -tags "full,$(TAGS)" -p 1 -timeout 2h -v -run FullSize ./model/... ./train ./cmd/...

bench: build
	$(WITH_VULKAN) $(BINARY) bench $(BENCH)

# The same measurements beside PyTorch's. BENCH=--full takes the published sizes.
bench-peer: build
	$(WITH_VULKAN) $(BINARY) bench --json $(BENCH) > bin/bench.json
	scripts/with-python python3 scripts/peer.py bin/bench.json $(PEER)

# The full-size plans through real GPU compilers, with no GPU. CHECK=--help lists the options.
VENDORS := nvidia amd apple
compile-check: native
	go build -tags wgpunext -o bin/compilecheck ./scripts/compilecheck
	@status=0; for vendor in $(VENDORS); do \
		scripts/with-gpu-compiler $$vendor bin/compilecheck $$vendor $(CHECK) || status=1; \
	done; exit $$status

lint: native
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not formatted: $$unformatted"; exit 1; }
	go vet ./...
	go vet -tags full,slow,pytorch,mpi,wgpunext ./...
	go run $(GOLANGCI_LINT) run ./...
	go run $(GOLANGCI_LINT) run --build-tags mpi,wgpunext ./...
	cargo fmt --check --manifest-path $(CRATE)/Cargo.toml
	cargo clippy $(CARGO_FLAGS) -- --deny warnings
	scripts/with-python ruff check --no-cache .
	scripts/with-python ruff format --no-cache --check .
	scripts/with-python mypy --strict --allow-untyped-calls --cache-dir bin/mypy scripts model/export
