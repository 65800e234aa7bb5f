//go:build !linux

package policy

func surelyNoLinks(string) bool { return false }
