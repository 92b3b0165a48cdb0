//go:build mpi

package ranks

// MPI's default is to end the job on any error, so no call's result needs checking.

/*
#cgo CFLAGS: -std=gnu23
#cgo pkg-config: ompi-c
#include <mpi.h>
#include <time.h>
#include <unistd.h>

static void start(int *rank, int *size, int *local) {
	int provided;
	MPI_Comm machine;
	MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, size);
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
	MPI_Comm_rank(machine, local);
	MPI_Comm_free(&machine);
}

// A blocking call would spin, and take a core from the work that it waits for.
static int roll_call(long long *all, long long deadline) {
	MPI_Request request;
	MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_LONG_LONG, MPI_COMM_WORLD, &request);
	for (int done = 0, nap = 10;; nap += nap < 2000 ? nap / 8 : 0) {
		for (int i = 0; i < 8 && !done; i++) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
		if (done || (deadline && time(nullptr) > deadline)) return done;
		usleep(nap);
	}
}

static void sum(float *x, int n) { MPI_Allreduce(MPI_IN_PLACE, x, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

static void gather(char *all, int *sizes, int *starts) {
	MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, sizes, starts, MPI_BYTE, MPI_COMM_WORLD);
}

static void abort_job(int status) { MPI_Abort(MPI_COMM_WORLD, status); }
*/
import "C"

import (
	"runtime"
	"time"
	"unsafe"
)

// mpi makes every call from one thread, as the library asks.
type mpi struct {
	calls      chan func()
	rank, size C.int
}

func join() (*Group, error) {
	m := &mpi{calls: make(chan func())}
	go func() {
		runtime.LockOSThread()
		for call := range m.calls {
			call()
		}
	}()
	var rank, size, local C.int
	m.do(func() { C.start(&rank, &size, &local) })
	m.rank, m.size = rank, size
	return &Group{transport: m, rank: int(rank), size: int(size), local: int(local)}, nil
}

func (m *mpi) do(call func()) {
	done := make(chan struct{})
	m.calls <- func() {
		call()
		close(done)
	}
	<-done
}

func (m *mpi) rollCall(own int, deadline time.Time) (numbers []int) {
	all, seconds := make([]C.longlong, m.size), C.longlong(max(deadline.Unix(), 0))
	all[m.rank] = C.longlong(own)
	var done C.int
	m.do(func() { done = C.roll_call(&all[0], seconds) })
	for i := 0; done != 0 && i < len(all); i++ {
		numbers = append(numbers, int(all[i]))
	}
	return numbers
}

func (m *mpi) sum(x []float32) {
	m.do(func() { C.sum((*C.float)(unsafe.SliceData(x)), C.int(len(x))) })
}

func (m *mpi) gather(own []byte, sizes []int) []byte {
	counts, starts := make([]C.int, len(sizes)), make([]C.int, len(sizes)+1)
	for i, size := range sizes {
		counts[i], starts[i+1] = C.int(size), starts[i]+C.int(size)
	}
	all := make([]byte, starts[len(sizes)]+1) // never empty
	copy(all[starts[m.rank]:], own)
	m.do(func() { C.gather((*C.char)(unsafe.Pointer(&all[0])), &counts[0], &starts[0]) })
	return all
}

func (m *mpi) finish()          { m.do(func() { C.MPI_Finalize() }) }
func (m *mpi) abort(status int) { m.do(func() { C.abort_job(C.int(status)) }) }
