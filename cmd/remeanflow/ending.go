package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/internal/settings"
)

// The reasons for stopping early. A pause was planned, so it is no failure.
var (
	errInterrupted = errors.New("interrupted; the same command resumes any training or pairs")
	errPaused      = errors.New("paused; the same command resumes the work")
)

// run returns the exit status: 0, 1 for a failure, or 2 for wrong usage. All of a job's
// ranks return the same one, and the first prints what each has to say.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	ctx, stop := untilSignalled(ctx)
	defer stop(nil)
	app := &app{stdout: stdout, stderr: stderr, stop: stop}
	var err error
	if app.ranks, err = ranks.Join(); !app.ranks.Leads() {
		app.stdout, app.stderr = io.Discard, io.Discard
	}
	if err == nil {
		err = dispatch(ctx, args, app)
	}

	own := endingOf(ctx, err, app.resumable)
	say := func(rank int, message string) {
		if rank > 0 {
			message = fmt.Sprintf("rank %d: %s", rank, message)
		}
		fmt.Fprintln(stderr, "remeanflow:", printable(message))
	}
	said := []string{""}
	for rank, e := range app.ranks.Leave(own, own.Status != 0 && ctx.Err() == nil, func() { say(app.ranks.Rank(), own.Message) }) {
		if status = max(status, e.Status); app.ranks.Leads() && !slices.Contains(said, e.Message) {
			say(rank, e.Message)
			said = append(said, e.Message)
		}
	}
	return status
}

func endingOf(ctx context.Context, err error, resumable bool) ranks.Ending {
	_, usage := errors.AsType[*settings.Error](err)
	switch cause := context.Cause(ctx); {
	case err == nil || errors.Is(err, ranks.ErrLeft):
		return ranks.Ending{}
	case errors.Is(err, errPaused) && resumable:
		return ranks.Ending{Message: errPaused.Error()}
	case cause != nil && errors.Is(err, cause):
		return ranks.Ending{Status: 1, Message: errInterrupted.Error()}
	case usage:
		return ranks.Ending{Status: 2, Message: err.Error()}
	}
	return ranks.Ending{Status: 1, Message: err.Error()}
}

// untilSignalled ends a context at the first signal. A second interruption kills at once.
// A pause never does, since schedulers and launchers may each pass it on.
func untilSignalled(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	interruptions, pauses := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(interruptions, os.Interrupt, syscall.SIGTERM)
	notifyPauses(pauses)
	go func() {
		select {
		case <-interruptions:
			cancel(errInterrupted)
		case <-pauses:
			cancel(errPaused)
		case <-ctx.Done():
		}
		signal.Stop(interruptions)
	}()
	return ctx, cancel
}
