"""The specifications that users build."""
