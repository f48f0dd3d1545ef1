package fakegarden

import (
	"flag"
	"fmt"
	"os"
)

// Run is the `garden` program, with the commands `deploy [--env NAME] ACTION` and `serve [--port N]`.
func Run(command string, args []string) error {
	flags := flag.NewFlagSet("garden", flag.ContinueOnError)
	choice := flags.String("env", "", "the environment to deploy to")
	port := flags.Int("port", 0, "the port to serve on")
	flags.String("log-level", "", "ignored")
	if err := flags.Parse(args); err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	switch command {
	case "serve":
		return serve(dir, *port)
	case "deploy":
		environment, err := Load(dir, *choice, os.Environ())
		if err != nil {
			return err
		}
		oneShot := instance{Environment: environment}
		return oneShot.deploy(flags.Arg(0), newLogFile(environment.Root, command))
	default:
		return fmt.Errorf("the stand-in has no command %q", command)
	}
}
