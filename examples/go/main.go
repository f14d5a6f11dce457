// Prints the time and track of each of a user's plays, newest first.
//
//	go generate && go run . 127.0.0.1:7070 USER
package main

//go:generate buf generate

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	rapv1 "example.com/plays/rap/v1"
)

func printPlays(ctx context.Context, client rapv1.LookupServiceClient, user string) error {
	request := &rapv1.GetRequest{
		Dataset:    "plays",
		Key:        &rapv1.Key{Kind: &rapv1.Key_Text{Text: user}},
		Columns:    []string{"ts", "track_uri"},
		Descending: true,
	}
	for {
		page, err := client.Get(ctx, request)
		if err != nil {
			return err
		}
		for _, row := range page.Rows {
			ts, track := row.Values[0].GetTimestamp(), row.Values[1].GetText()
			fmt.Println(time.Unix(ts.GetSeconds(), int64(ts.GetNanos())).UTC().Format(time.RFC3339Nano), track)
		}
		if page.NextCursor == "" {
			return nil
		}
		request.Cursor = page.NextCursor
	}
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go run . ADDRESS USER")
	}
	connection, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := printPlays(ctx, rapv1.NewLookupServiceClient(connection), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
