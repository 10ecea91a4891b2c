package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
)

// goAPI returns a line for each exported function, method, type, field, constant and variable of
// the packages, with its type as written.
func goAPI(t *testing.T, packages ...string) (lines []string) {
	for _, pkg := range packages {
		add := func(name *ast.Ident, owner, text string) {
			if name.IsExported() {
				lines = append(lines, strings.TrimSpace("go "+pkg+" "+owner+name.Name+" "+text))
			}
		}
		paths, err := filepath.Glob(filepath.Join("../..", pkg, "*.go"))
		testkit.Must(t, err)
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			testkit.Must(t, err)
			ast.Inspect(file, func(node ast.Node) bool { return describeNode(node, add) })
		}
	}
	return lines
}

// describeNode adds what a declaration exports, and reports whether to look inside the node.
func describeNode(node ast.Node, add func(name *ast.Ident, owner, text string)) bool {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if node.Recv == nil {
			add(node.Name, "", signature(node.Type))
		} else if receiver := types.ExprString(node.Recv.List[0].Type); ast.IsExported(strings.TrimPrefix(receiver, "*")) {
			add(node.Name, receiver+".", signature(node.Type))
		}
	case *ast.ValueSpec:
		for i, name := range node.Names {
			text := ""
			if node.Type != nil {
				text = types.ExprString(node.Type)
			}
			if i < len(node.Values) {
				text += " = " + types.ExprString(node.Values[i])
			}
			add(name, "", text)
		}
	case *ast.TypeSpec:
		fields, isStruct := node.Type.(*ast.StructType)
		if !isStruct {
			add(node.Name, "", types.ExprString(node.Type))
		} else if add(node.Name, "", "struct"); node.Name.IsExported() {
			for _, field := range fields.Fields.List {
				typ := types.ExprString(field.Type)
				if field.Names == nil {
					add(ast.NewIdent(typ[strings.LastIndexAny(typ, ".*")+1:]), node.Name.Name+".", "embeds "+typ)
				}
				for _, name := range field.Names {
					add(name, node.Name.Name+".", typ)
				}
			}
		}
	default:
		return true
	}
	return false
}

// signature leaves out the names of parameters, which callers do not depend on.
func signature(f *ast.FuncType) string {
	list := func(fields *ast.FieldList) string {
		var each []string
		if fields != nil {
			for _, field := range fields.List {
				for range max(1, len(field.Names)) {
					each = append(each, types.ExprString(field.Type))
				}
			}
		}
		return "(" + strings.Join(each, ", ") + ")"
	}
	return "func" + list(f.Params) + " " + list(f.Results)
}
