package main

import (
	"bufio"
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

// answersYes asks whether to go on.
func answersYes(in io.Reader, out io.Writer) bool {
	_, _ = fmt.Fprint(out, "Continue? [y/N] ")
	answer, _ := bufio.NewReader(in).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
