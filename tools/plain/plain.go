// Command plain lists the statements that do more than one thing, and the values that a reader
// must decode by position. It takes directories, and skips their tests.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	var found []string
	for _, dir := range os.Args[1:] {
		findings, err := checkTree(dir)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(2)
		}
		found = append(found, findings...)
	}
	for _, finding := range found {
		fmt.Println(finding)
	}
	if len(found) > 0 {
		os.Exit(1)
	}
}

func checkTree(root string) (findings []string, _ error) {
	files := token.NewFileSet()
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if advice := check(node); advice != "" {
				findings = append(findings, fmt.Sprintf("%s: %s", files.Position(node.Pos()), advice))
			}
		}
		return nil
	})
	return findings, err
}

const (
	headerAdvice  = "the header has a side effect; give that a line of its own"
	assignAdvice  = "several values are assigned at once; give each a line of its own"
	literalAdvice = "the literal names no fields; name them"
	pairAdvice    = "a pair of strings does not say what they are; use a struct"
)

// check returns "" for a node that is plain.
func check(node ast.Node) string {
	switch node := node.(type) {
	case *ast.IfStmt:
		return checkHeader(node.Init)
	case *ast.SwitchStmt:
		return checkHeader(node.Init)
	case *ast.AssignStmt:
		if len(node.Rhs) > 1 {
			return assignAdvice
		}
	case *ast.CompositeLit:
		if isUnnamedStruct(node, node.Type) || hasUnnamedElement(node) {
			return literalAdvice
		}
	case *ast.ArrayType:
		if types.ExprString(node) == "[2]string" {
			return pairAdvice
		}
	}
	return ""
}

// checkHeader lets a header declare the variables that its statement tests, and nothing else.
func checkHeader(init ast.Stmt) string {
	assignment, isAssignment := init.(*ast.AssignStmt)
	if init == nil || isAssignment && assignment.Tok == token.DEFINE {
		return ""
	}
	return headerAdvice
}

// hasUnnamedElement looks at the elements of a slice or map, whose type is left out.
func hasUnnamedElement(literal *ast.CompositeLit) bool {
	var elementType ast.Expr
	switch container := literal.Type.(type) {
	case *ast.ArrayType:
		elementType = container.Elt
	case *ast.MapType:
		elementType = container.Value
	}
	return slices.ContainsFunc(literal.Elts, func(element ast.Expr) bool {
		if pair, isPair := element.(*ast.KeyValueExpr); isPair {
			element = pair.Value
		}
		inner, isLiteral := element.(*ast.CompositeLit)
		return isLiteral && inner.Type == nil && isUnnamedStruct(inner, elementType)
	})
}

// isUnnamedStruct has no type information, so it takes any named type for a struct.
func isUnnamedStruct(literal *ast.CompositeLit, literalType ast.Expr) bool {
	if len(literal.Elts) < 2 {
		return false
	}
	if _, named := literal.Elts[0].(*ast.KeyValueExpr); named {
		return false
	}
	switch literalType.(type) {
	case *ast.Ident, *ast.SelectorExpr, *ast.IndexExpr, *ast.StructType:
		return true
	}
	return false
}
