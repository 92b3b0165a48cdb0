package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// A meter shows one stage's progress: a bar on a terminal, and in a log plain
// lines that grow rarer as the stage goes on.
type meter struct {
	out          io.Writer
	stage        string
	first, total int // first is what was done before this process began
	start, due   time.Time
	// The time left goes by the pace since the first advance, which holds the compiling.
	paceFrom   int
	paceSince  time.Time
	idle       func() time.Duration // the device's so far; nil if there is none
	idleBefore time.Duration
	status     atomic.Pointer[string]
	ended      bool

	display *mpb.Progress // nil in a log
	bar     *mpb.Bar
}

func newMeter(out io.Writer, stage string, done, total int) *meter {
	m := &meter{out: out, stage: stage, first: done, total: total, start: time.Now()}
	m.status.Store(new(""))
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && done < total {
		m.display = mpb.New(mpb.WithOutput(out), mpb.WithWidth(24))
		m.bar = m.display.AddBar(int64(total),
			mpb.PrependDecorators(decor.Name(fmt.Sprintf("%-8s", stage))),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *m.status.Load() })))
	}
	return m
}

func (m *meter) update(done int, note string) {
	if m.ended {
		return
	}
	elapsed := time.Since(m.start)
	status := fmt.Sprintf("%d/%d", done, m.total)
	if m.paceFrom == 0 && done > m.first {
		if m.paceFrom, m.paceSince = done, time.Now(); m.idle != nil {
			m.idleBefore = m.idle()
		}
	}
	switch {
	case m.total == 0: // unknown
		status = strconv.Itoa(done)
	case m.first == m.total:
		status += "  already done"
	case done == m.total:
		status += fmt.Sprintf("  %.1f/s  in %v", float64(done-m.first)/elapsed.Seconds(), elapsed.Round(100*time.Millisecond))
		if paced := time.Since(m.paceSince); m.idle != nil && paced > 10*time.Second {
			if busy := 100 * (paced - m.idle() + m.idleBefore) / paced; busy > 0 {
				status += fmt.Sprintf("  device busy %d%%", busy)
			}
		}
	case m.paceFrom > 0 && done > m.paceFrom:
		rate := float64(done-m.paceFrom) / time.Since(m.paceSince).Seconds()
		status += fmt.Sprintf("  %.1f/s  %v left", rate, time.Duration(float64(m.total-done)/rate)*time.Second)
	}
	if note != "" {
		status += "  " + note
	}

	if m.display != nil {
		m.status.Store(&status)
		m.bar.SetCurrent(int64(done))
	} else if time.Now().After(m.due) || done == m.total && done > 0 {
		fmt.Fprintf(m.out, "%-8s %s\n", m.stage, status)
		m.due = time.Now().Add(min(max(elapsed/4, 10*time.Second), 10*time.Minute))
	}
	if done == m.total && done > 0 {
		m.end()
	}
}

// say prints a line above the bar.
func (m *meter) say(line string) {
	if m.display != nil && !m.ended {
		fmt.Fprintln(m.display, line)
	} else {
		fmt.Fprintln(m.out, line)
	}
}

func (m *meter) end() {
	if m.display != nil && !m.ended {
		fmt.Fprint(m.out, "\r") // back over an echoed ^C
		m.bar.Abort(false)
		m.display.Wait()
	}
	m.ended = true
}
