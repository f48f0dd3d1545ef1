package fakegarden

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Run is the `garden` program, with these commands. Each takes --env NAME and --var NAME=VALUE, before its operands.
//
//	deploy ACTION
//	serve [--port N]
//	plugins terraform {plan,apply,destroy}-root [-- ARGS]
func Run(command string, args []string) error {
	flags := flag.NewFlagSet("garden", flag.ContinueOnError)
	var choice Choice
	flags.StringVar(&choice.Environment, "env", "", "the environment")
	flags.Func("var", "a variable", func(pair string) error {
		choice.Variables = append(choice.Variables, pair)
		return nil
	})
	port := flags.Int("port", 0, "the port to serve on")
	flags.String("log-level", "", "ignored")
	if err := flags.Parse(args); err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if command == "serve" {
		return serve(dir, *port, choice)
	}
	environment, err := Load(dir, choice, os.Environ())
	if err != nil {
		return err
	}
	oneShot := instance{Environment: environment}
	switch log := newLogFile(environment.Root, command); {
	case command == "deploy":
		return oneShot.deploy(flags.Arg(0), log)
	case command == "plugins" && flags.Arg(0) == "terraform" && strings.HasSuffix(flags.Arg(1), "-root"):
		extra := slices.DeleteFunc(flags.Args()[2:], func(arg string) bool { return arg == "--" })
		return oneShot.runInRoot(strings.TrimSuffix(flags.Arg(1), "-root"), extra)
	default:
		return fmt.Errorf("the stand-in has no command %q", command)
	}
}
