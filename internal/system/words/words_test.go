package words

import "testing"

func TestWords(t *testing.T) {
	for name, c := range map[string]struct{ got, want string }{
		"one is singular":                 {Plural(1, "error"), "1 error"},
		"none is plural":                  {Plural(0, "error"), "0 errors"},
		"a text at the limit stays whole": {Clip("東京都庁", 4), "東京都庁"},
		"the mark counts to the limit":    {Clip("東京都庁舎", 4), "東京都…"},
		"the end can be kept":             {ClipStart("東京都庁舎", 3), "…庁舎"},
		"both ends can be kept":           {ClipMiddle("abcdefgh", 6), "ab…fgh"},
		"no room gives nothing":           {Clip("abc", 0), ""},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}
