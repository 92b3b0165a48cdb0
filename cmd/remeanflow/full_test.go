//go:build full && unix

package main

import "testing"

func TestFullSizeKills(t *testing.T) { killRepeatedly(t, 34, "") }
