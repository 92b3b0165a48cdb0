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

// classesByTable returns each picture's class in a table of files and labels, or "". It takes
// what a spreadsheet saves: commas, semicolons or tabs, in Unicode or in Windows' code page.
func classesByTable(table string, contents []byte, names []string) ([]string, error) {
	accents := bytes.TrimLeftFunc(append(slices.Clip(contents), '\n'), func(r rune) bool { return r < 0x80 })
	encoding, _, _ := charset.DetermineEncoding(accents, "")
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(encoding.NewDecoder()), norm.NFC), string(contents))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", table, err)
	}
	pictures := newFinder(names)
	for _, separator := range "\t;," {
		rows, err := splitRows(text, separator)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", table, err)
		}
		file, class := findColumns(rows)
		classes, spellings := make([]string, len(names)), map[string]string{}
		for _, row := range rows {
			if max(file, class) >= len(row) || row[class] == "" {
				continue
			}
			i := pictures.find(path.Dir(table), row[file])
			if i < 0 {
				continue
			}
			key := strings.ToLower(norm.NFKC.String(row[class])) // "Bag" and "bag" are one class
			if spellings[key] = cmp.Or(spellings[key], row[class]); classes[i] != "" && classes[i] != spellings[key] {
				return nil, fmt.Errorf("%s labels %q as both %q and %q", table, names[i], classes[i], row[class])
			}
			classes[i] = spellings[key]
		}
		if len(spellings) > 0 {
			return classes, nil
		}
	}
	return nil, fmt.Errorf("%s labels none of the pictures; it needs a column of files and one of labels", table)
}

// splitRows returns cells with plain spaces, and none at their ends.
func splitRows(text string, separator rune) ([][]string, error) {
	r := csv.NewReader(strings.NewReader(strings.ReplaceAll(text, "\r", "\n")))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = separator, -1, true, separator != '\t'
	rows, err := r.ReadAll()
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.TrimSpace(strings.ReplaceAll(cell, "\u00a0", " "))
		}
	}
	return rows, err
}

// findColumns goes by the first row that is a header, which titles may come before.
func findColumns(rows [][]string) (file, class int) {
	column := func(row []string, titles ...string) int {
		for _, title := range titles {
			if i := slices.IndexFunc(row, func(cell string) bool { return strings.EqualFold(cell, title) }); i >= 0 {
				return i
			}
		}
		return -1
	}
	for _, row := range rows[:min(len(rows), 16)] {
		file, class = column(row, "file", "filename", "file_name", "path", "image", "image_id", "name", "id"), column(row, "class", "label", "category", "target")
		if file >= 0 && class >= 0 {
			return file, class
		}
	}
	return 0, 1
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
