//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// start runs the program, and returns once it has reported on a stage, or ended.
func start(t *testing.T, line, stage string) (*exec.Cmd, io.Reader) {
	t.Helper()
	return startCommand(t, process(t, nil, line), stage)
}

func startCommand(t *testing.T, cmd *exec.Cmd, stage string) (*exec.Cmd, io.Reader) {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewReader(stderr)
	for {
		if text, err := lines.ReadString('\n'); err != nil || strings.HasPrefix(text, stage) {
			return cmd, lines
		}
	}
}

func TestKillsChangeNothing(t *testing.T) { killRepeatedly(t, 4, "") }

// killRepeatedly kills each stage so many times. Saving all the time makes most kills land
// inside a write.
func killRepeatedly(t *testing.T, kills int, flags string) {
	line := "run --recipe demo" + tiny + fmt.Sprintf(" --set pretrain.steps=%d --set distill.steps=%[1]d --set couple.count=%d", 100*kills, 750*kills) +
		" --set couple.batch=32 --set save_every=0.001 " + flags + " --out "
	whole, killed := t.TempDir(), t.TempDir()
	succeed(t, line+whole)

	rng := rand.New(rand.NewPCG(1, 1))
	for _, stage := range []string{"pretrain", "couple", "distill"} {
		for range kills {
			cmd, _ := start(t, line+killed, stage)
			time.Sleep(time.Duration(rng.IntN(400)) * time.Millisecond)
			require.NoError(t, cmd.Process.Kill())
			if cmd.Wait() != nil {
				require.Equal(t, -1, cmd.ProcessState.ExitCode(), "it failed before it was killed")
			}
		}
	}
	succeed(t, line+killed)

	for _, file := range []string{"teacher.safetensors", "pairs/synthetic-000000.safetensors", "student.safetensors"} {
		assert.Equal(t, read(t, filepath.Join(whole, file)), read(t, filepath.Join(killed, file)), file)
	}
	litter, _ := filepath.Glob(filepath.Join(killed, ".*safetensors*partial"))
	assert.Empty(t, litter)
}

func TestInterruptSaves(t *testing.T) {
	dir := t.TempDir()
	cmd, stderr := start(t, "pretrain --recipe demo"+tiny+" --set pretrain.steps=100000000 --set save_every=100000 --out "+dir, "pretrain")
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(dir, "metrics.jsonl"))
		return err == nil
	}, 5*time.Minute, 10*time.Millisecond)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))

	rest, err := io.ReadAll(stderr)
	require.NoError(t, err)
	assert.Error(t, cmd.Wait())
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	assert.Contains(t, string(rest), "interrupted")
	assert.Regexp(t, `trained +\d{3,} steps`, succeed(t, "info "+dir))
}

func TestAPauseSavesAndIsNoFailure(t *testing.T) {
	dir := t.TempDir()
	line := "pretrain --recipe demo" + tiny + " --set pretrain.steps=100000000 --set save_every=100000 --out " + dir
	cmd, stderr := start(t, line, "pretrain")
	require.Eventually(t, func() bool { return disk.Exists(filepath.Join(dir, "metrics.jsonl")) }, 5*time.Minute, 10*time.Millisecond)
	require.NoError(t, cmd.Process.Signal(syscall.SIGUSR1))
	rest, err := io.ReadAll(stderr)
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
	assert.Contains(t, string(rest), "paused")
	assert.Regexp(t, `trained +\d{3,} steps`, succeed(t, "info "+dir))

	status, stdout, log := call(t, line+" --max-time 1s")
	assert.Zero(t, status)
	assert.Empty(t, stdout, "there is no model yet")
	assert.Contains(t, log, "paused")
}
