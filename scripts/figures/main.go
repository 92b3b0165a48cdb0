// Figures draws the plots of docs/results.md, and prints their numbers.
//
//	go run ./scripts/figures solvers TEACHER OUT.png
//	go run ./scripts/figures methods DIR OUT.png
//
// DIR is the folder that scripts/results filled.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"gonum.org/v1/plot"
)

func main() {
	figures := map[string]func(context.Context, string) (*plot.Plot, error){"solvers": solvers, "methods": methods}
	if len(os.Args) != 4 || figures[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: figures solvers TEACHER OUT.png, or figures methods DIR OUT.png")
		os.Exit(2)
	}
	p, err := figures[os.Args[1]](context.Background(), os.Args[2])
	if err == nil {
		err = p.Save(360, 270, os.Args[3])
	}
	if err != nil {
		log.Fatal(err)
	}
}
