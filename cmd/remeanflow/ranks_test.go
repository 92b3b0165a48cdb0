//go:build mpi

package main

import (
	"bytes"
	"io"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

func mpirun(t *testing.T, ranks int, line string, wrapper ...string) *exec.Cmd {
	t.Helper()
	const options = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
	return process(t, append(strings.Fields("mpirun "+options+" -n "+strconv.Itoa(ranks)), wrapper...), line)
}

func together(t *testing.T, ranks int, line string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := mpirun(t, ranks, line)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(stdout)
}

// sameToRounding holds the difference of two models to 10⁻⁵ of their size.
func sameToRounding(t *testing.T, a, b string) {
	t.Helper()
	var files [2]*tensorfile.File
	for i, path := range []string{a, b} {
		f, err := tensorfile.Open(path)
		require.NoError(t, err)
		defer f.Close()
		files[i] = f
	}
	var gap, size float64
	for name := range files[0].Tensors {
		x, err := files[0].Floats(name)
		require.NoError(t, err)
		y, err := files[1].Floats(name)
		require.NoError(t, err)
		for i := range x {
			gap, size = gap+math.Pow(float64(x[i]-y[i]), 2), size+float64(x[i]*x[i])
		}
	}
	assert.Less(t, math.Sqrt(gap/size), 1e-5, b)
}

func TestRanksChangeOnlyTheSpeed(t *testing.T) {
	t.Chdir(t.TempDir())
	const (
		settings = " --recipe demo" + tiny + " --set pretrain.batch=7 --set distill.batch=7 --set distill.micro_batch=2" +
			" --set pretrain.warmup=0 --set distill.warmup=0 --set couple.count=3000 --set guided.max_guidance=2"
		// Its gradient is several buckets.
		wide   = "pretrain --recipe demo --steps 3 --batch 6 --set network.width=1600 --set network.depth=1 --set eval.times=0 --out "
		sample = "sample --model 1 --count 7 --batch 2 --out "
		eval   = "eval --model 1 --count 50 --reference builtin:fashion-mnist --json"
	)
	succeed(t, "run --out 1"+settings)
	succeed(t, wide+"wide")
	succeed(t, sample+"1.npz")
	for _, ranks := range []int{2, 3} {
		n := strconv.Itoa(ranks)
		together(t, ranks, "pretrain --out "+n+settings)
		sameToRounding(t, "1/teacher.safetensors", n+"/teacher.safetensors")

		assert.Equal(t, "s"+n+"/student.safetensors\n", together(t, ranks, "run --teacher 1 --out s"+n+settings))
		for _, shard := range []string{"0", "1", "2"} {
			name := "/pairs/synthetic-00000" + shard + ".safetensors"
			assert.Equal(t, read(t, "1"+name), read(t, "s"+n+name))
		}
		sameToRounding(t, "1/student.safetensors", "s"+n+"/student.safetensors")

		together(t, ranks, sample+n+".npz")
		assert.Equal(t, read(t, "1.npz"), read(t, n+".npz"))
	}
	together(t, 2, wide+"wide2")
	sameToRounding(t, "wide/teacher.safetensors", "wide2/teacher.safetensors")
	assert.Equal(t, succeed(t, eval), together(t, 3, eval))
}

const long = "pretrain --recipe demo" + tiny + " --set pretrain.steps=1500 --set pretrain.rate=1e-4 --set eval.times=0 --out "

func awaitFile(t *testing.T, path string) {
	t.Helper()
	require.Eventually(t, func() bool { return disk.Exists(path) }, 5*time.Minute, 5*time.Millisecond)
}

func TestRanksStopAndResume(t *testing.T) {
	t.Chdir(t.TempDir())
	succeed(t, long+"whole")

	t.Run("paused on two, and resumed on one", func(t *testing.T) {
		cmd, stderr := startCommand(t, mpirun(t, 2, long+"paused"), "pretrain")
		awaitFile(t, "paused/metrics.jsonl")
		require.NoError(t, cmd.Process.Signal(syscall.SIGUSR1))
		rest, err := io.ReadAll(stderr)
		require.NoError(t, err)
		require.NoError(t, cmd.Wait(), string(rest))
		assert.Equal(t, 1, strings.Count(string(rest), "paused"))
		assert.NoFileExists(t, "paused/teacher.safetensors")
		assert.FileExists(t, "paused/teacher.checkpoint.safetensors")
		succeed(t, long+"paused")
		sameToRounding(t, "whole/teacher.safetensors", "paused/teacher.safetensors")
	})

	t.Run("one is killed", func(t *testing.T) {
		const line = long + "killed --set save_steps=100"
		cmd, stderr := startCommand(t, mpirun(t, 2, line, "sh", "-c", `echo $$ > pid$OMPI_COMM_WORLD_RANK; exec "$0" "$@"`), "pretrain")
		awaitFile(t, "killed/teacher.checkpoint.safetensors")
		pid, err := strconv.Atoi(strings.TrimSpace(string(read(t, "pid1"))))
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		_, _ = io.Copy(io.Discard, stderr)
		require.Error(t, cmd.Wait())
		together(t, 2, line)
		sameToRounding(t, "whole/teacher.safetensors", "killed/teacher.safetensors")
	})

	t.Run("one fails, and is named", func(t *testing.T) {
		require.NoError(t, os.Mkdir("bad", 0o700))
		output, err := mpirun(t, 2, long+"bad", "sh", "-c", `[ $OMPI_COMM_WORLD_RANK = 1 ] && export REMEANFLOW_DEVICE=99; exec "$0" "$@"`).CombinedOutput()
		require.Error(t, err)
		assert.Equal(t, 1, strings.Count(string(output), "remeanflow: "), string(output))
		assert.Contains(t, string(output), `rank 1: no device matches "99"`)
	})
}
