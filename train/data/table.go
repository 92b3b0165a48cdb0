package data

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// classesByTable returns each picture's class in a table of files and labels, or "". It
// returns nil if the table has no rows.
func classesByTable(table string, contents []byte, names []string) ([]string, error) {
	rows, err := readTable(contents)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", table, err)
	}
	if len(rows) == 0 {
		return nil, nil
	}
	column := func(otherwise int, titles ...string) int {
		for _, title := range titles {
			if i := slices.IndexFunc(rows[0], func(cell string) bool { return strings.EqualFold(cell, title) }); i >= 0 {
				return i
			}
		}
		return otherwise
	}
	file := column(0, "file", "filename", "file_name", "path", "image", "image_id", "name", "id")
	class := column(1-min(file, 1), "class", "label", "category", "target")

	pictures, classes, matched := newFinder(names), make([]string, len(names)), false
	for _, row := range rows {
		if max(file, class) >= len(row) {
			continue
		}
		if i := pictures.find(path.Dir(table), row[file]); i >= 0 && row[class] != "" {
			if classes[i] != "" && classes[i] != row[class] {
				return nil, fmt.Errorf("%s labels %q as both %q and %q", table, names[i], classes[i], row[class])
			}
			classes[i], matched = row[class], true
		}
	}
	if !matched {
		return nil, fmt.Errorf("%s names none of the pictures; it needs a column of files and one of labels", table)
	}
	return classes, nil
}

// readTable reads what a spreadsheet saves: commas, semicolons or tabs, in Unicode or in
// Windows' code page. The cells come trimmed, and empty rows are left out.
func readTable(contents []byte) (rows [][]string, err error) {
	accents := bytes.TrimLeftFunc(append(slices.Clip(contents), '\n'), func(r rune) bool { return r < 0x80 })
	encoding, _, _ := charset.DetermineEncoding(accents, "")
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(encoding.NewDecoder()), norm.NFC), string(contents))
	if err != nil {
		return nil, err
	}
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r", "\n"))
	first, rest, _ := strings.Cut(text, "\n")
	if strings.HasPrefix(first, "sep=") {
		text = rest
	}
	r := csv.NewReader(strings.NewReader(text))
	r.Comma = slices.MaxFunc([]rune{'\t', ';', ','}, func(a, b rune) int { return strings.Count(first, string(a)) - strings.Count(first, string(b)) })
	r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = -1, true, r.Comma != '\t'
	if rows, err = r.ReadAll(); err != nil {
		return nil, err
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.TrimSpace(cell)
		}
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return strings.Join(row, "") == "" }), nil
}

// A finder knows pictures by their paths, and by their bare names where those differ.
type finder struct{ byPath, byName map[string]int }

func newFinder(names []string) finder {
	f := finder{map[string]int{}, map[string]int{}}
	for i, name := range names {
		name = norm.NFC.String(name)
		f.byPath[name] = i
		for _, bare := range bareNames(name) {
			if other, taken := f.byName[bare]; taken && other != i {
				f.byName[bare] = -1
			} else {
				f.byName[bare] = i
			}
		}
	}
	return f
}

// bareNames are a file's name in lower case, without its ending, and without the leading
// zeros that a spreadsheet takes off a number.
func bareNames(name string) []string {
	base := strings.ToLower(path.Base(name))
	stem := strings.TrimSuffix(base, path.Ext(base))
	return []string{base, stem, cmp.Or(strings.TrimLeft(stem, "0"), "0")}
}

// find returns the picture that a cell of a table in dir names, or −1.
func (f finder) find(dir, cell string) int {
	cell = strings.ReplaceAll(cell, `\`, "/")
	if i, ok := f.byPath[path.Join(norm.NFC.String(dir), cell)]; ok {
		return i
	}
	if i, ok := f.byName[bareNames(cell)[0]]; ok {
		return i
	}
	return -1
}
