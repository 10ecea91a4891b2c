package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	xterm "golang.org/x/term"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

func isTerminal(in io.Reader) bool {
	file, ok := in.(*os.File)
	return ok && xterm.IsTerminal(int(file.Fd()))
}

// confirmCleanup returns an error unless the answer is yes.
func confirmCleanup(in io.Reader, out io.Writer, nodes []string) error {
	term.Line(out, "This removes share-proxy's labels, cordons and resource names from %s: %s.",
		term.Count(len(nodes), "node"), term.Some(nodes, 8))
	if answersYes(in, out) {
		return nil
	}
	return errors.New("nothing was changed; to clean only some nodes, name one or use --selector")
}

// confirmPlan returns an error unless a user at a terminal answers yes.
func confirmPlan(ctx context.Context, in io.Reader, out io.Writer) error {
	if !isTerminal(in) {
		return errors.New("nothing was evicted, since there is no terminal to ask at; add --yes, or --dry-run to only see the plan")
	}
	return awaitYes(ctx, in, out)
}

func awaitYes(ctx context.Context, in io.Reader, out io.Writer) error {
	answer := make(chan bool, 1)
	go func() { answer <- answersYes(in, out) }() // a read cannot be cancelled, so after Ctrl-C it ends with the program
	select {
	case <-ctx.Done():
		_, _ = fmt.Fprintln(out) // to end the line of the question
		return ctx.Err()
	case yes := <-answer:
		if !yes {
			return errors.New("nothing was evicted")
		}
		return nil
	}
}

// answersYes asks whether to go on.
func answersYes(in io.Reader, out io.Writer) bool {
	_, _ = fmt.Fprint(out, "Continue? [y/N] ")
	answer, _ := bufio.NewReader(in).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
